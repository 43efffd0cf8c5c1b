"""The peer of whole commands: our own rewrite of what IPOL's test script does with a noisy colour file.

As there, the whole image goes through the unfolded network in one pass, with autograd left on.
"""

import sys

import cv2
import numpy as np
import torch

from ffdenoise.networks import FFDNet

if __name__ == "__main__":
    noisy = torch.from_numpy(np.asarray(cv2.imread(sys.argv[1])).transpose(2, 0, 1)[None].copy()) / 255
    clean = (noisy - FFDNet(3).eval()(noisy, 25 / 255)).clamp(0, 1)
    for name, image in (("noisy.png", noisy), ("ffdnet.png", clean)):
        cv2.imwrite(name, (255 * image[0].detach()).byte().permute(1, 2, 0).numpy())
