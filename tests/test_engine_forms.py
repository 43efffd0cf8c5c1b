"""Every form compiles to its own vector instructions, whatever the processor here; and the count of cores."""

import os
import re

import pytest

from ffdenoise import cores
from ffdenoise.engines.cpu import layers
from ffdenoise.engines.cpu.compiler import assembly_of
from ffdenoise.engines.cpu.convolution import direct
from ffdenoise.engines.cpu.forms import FORMS, host_forms
from ffdenoise.engines.cpu.functions import FUNCTIONS
from ffdenoise.engines.cpu.product import multiply, register_block
from ffdenoise.engines.cpu.records import run_calls
from ffdenoise.engines.cpu.winograd import winograd

NAMED = {form.name: form for form in FORMS}
VECTORS = {"avx512-vnni": r"%zmm\d+", "avx512": r"%zmm\d+", "avx2": r"%ymm\d+", "neon": r"v\d+\.4s"}
every_form = pytest.mark.parametrize("name", VECTORS)


def count(instruction, name, assembly):
    return len(re.findall(rf"^\s*({instruction})\s.*{VECTORS[name]}", assembly, re.MULTILINE))


@every_form
@pytest.mark.parametrize("outputs", [4, 32, 48, 64, 80, 96, 128])
def test_the_product_keeps_its_sums_in_vector_registers(name, outputs):
    form = NAMED[name]
    rows, vectors = register_block(form, outputs)
    for integers in {False, bool(form.pairs)}:
        assembly = assembly_of(form, multiply, rows, vectors, integers)
        products = count("vpdpwssd|vpmaddwd" if integers else r"vfmadd\d+ps|fmla", name, assembly)
        assert products >= rows * vectors
        assert not re.search(r"[yz]mm.*\(%rsp\)|\(%rsp\).*[yz]mm|\bq\d+, \[sp", assembly)


@every_form
def test_every_kernel_is_vector_code_that_calls_no_library(name):
    form = NAMED[name]
    kernels = [
        (winograd, 2320),
        (direct,),
        (layers.average,),
        *((layers.apply, function) for function in FUNCTIONS if function != "copy"),
    ]
    for kernel in kernels:
        assembly = assembly_of(form, *kernel)
        assert count(r"v\w+ps|f\w+", name, assembly) > (200 if kernel[0] is winograd else 0)
        assert not re.search(r"^\s*(callq|bl)\s+\w", assembly, re.MULTILINE)
    for kernel in [(run_calls,), (layers.move,), (layers.reduce_channels, True), (layers.reduce_channels, False)]:
        assert not re.search(r"^\s*(callq|bl)\s+\w", assembly_of(form, *kernel), re.MULTILINE)


def test_the_avx2_form_uses_nothing_wider_on_any_processor():
    assert not re.search(r"zmm|%k\d|ymm(1[6-9]|[23]\d)", assembly_of(NAMED["avx2"], winograd, 2320))
    assert host_forms()[-1] is NAMED["portable"]


@pytest.mark.parametrize(
    ("siblings", "old_quota", "limit", "expected"),
    [(1, -1, "", 96), (2, -1, "", 48), (0, -1, "", 96), (2, 250_000, "", 3), (2, -1, "5", 5)],
)
def test_cores_are_counted_by_affinity_topology_and_quota(monkeypatch, tmp_path, siblings, old_quota, limit, expected):
    for number in range(128 if siblings else 0):
        (folder := tmp_path / f"cpu{number}/topology").mkdir(parents=True)
        (folder / "thread_siblings_list").write_text(str(number // siblings))
    (tmp_path / "quota").write_text(f"{old_quota}\n")
    (tmp_path / "period").write_text("100000\n")
    monkeypatch.setattr(cores, "PROCESSORS", tmp_path)
    monkeypatch.setattr(cores, "QUOTA_FILE", tmp_path / "absent")
    monkeypatch.setattr(cores, "OLD_QUOTA_FILES", (tmp_path / "quota", tmp_path / "period"))
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(96)), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert cores.usable_cores() == expected
