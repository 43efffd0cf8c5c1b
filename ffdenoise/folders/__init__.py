"""Running a function over files and folders: which input goes where, what is done already, and the work itself."""

from ffdenoise.folders.plan import DEFAULT_FOLDER, Job, Plan, plan_jobs, require_one_depth
from ffdenoise.folders.planes import map_stacks
from ffdenoise.folders.record import file_digest
from ffdenoise.folders.runner import Outcome, Transform, rank_share, run_jobs

__all__ = [
    "DEFAULT_FOLDER",
    "Job",
    "Outcome",
    "Plan",
    "Transform",
    "file_digest",
    "map_stacks",
    "plan_jobs",
    "rank_share",
    "require_one_depth",
    "run_jobs",
]
