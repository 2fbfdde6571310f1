"""A task set, as its author writes it in TOML."""

import tomllib
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pi_sdk import PiError


class Task(BaseModel):
    model_config = ConfigDict(extra="forbid")
    name: str
    prompt: str = Field(min_length=1)
    check: str = Field(min_length=1)
    folder: Path | None = None


class TaskSet(BaseModel):
    model_config = ConfigDict(extra="forbid")
    task: list[Task] = Field(min_length=1)
    repeat: int = Field(3, ge=1, le=100)
    parallel: int = Field(2, ge=1, le=32)
    seconds: float = Field(300, gt=0)
    flags: list[str] = ["--sandbox", "--max-cost=1"]


def read_tasks(path: Path) -> TaskSet:
    try:
        tasks = TaskSet.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except ValidationError as error:
        first = error.errors()[0]
        place = " ".join(str(part + 1 if isinstance(part, int) else part) for part in first["loc"])
        raise PiError(f"{path}: {place}: {first['msg']}") from None
    except (OSError, ValueError, RecursionError) as error:
        raise PiError(f"{path}: {getattr(error, 'strerror', error)}") from None
    for task in tasks.task:
        task.folder = task.folder and path.parent / task.folder
        if task.folder and not task.folder.is_dir():
            raise PiError(f"{path}: task {task.name}: there is no folder {task.folder}")
    return tasks
