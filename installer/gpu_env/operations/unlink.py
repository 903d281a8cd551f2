"""`unlink`: end a venv's or a project's use of its environment."""

from pathlib import Path

from gpu_env.activation.link import linked_prefixes, unlink
from gpu_env.model.reporter import Reporter
from gpu_env.prefix import registry, use_records
from gpu_env.prefix.project_environment import find_pointer
from gpu_env.system.venvs import is_venv, venv_in


def unlink_folder(folder: Path, reporter: Reporter) -> list[Path]:
    """Returns the files removed. A project keeps its lock, and can be synced again."""
    project = folder.resolve()
    file, pointer = find_pointer(registry.home(), str(project))
    if not pointer:
        return unlink(folder)
    venv = str(project) if is_venv(str(project)) else venv_in(str(project))
    removed = unlink(Path(venv)) if venv and pointer[1] in linked_prefixes(Path(venv)) else []
    Path(file).unlink()
    use_records.record(use_records.PROJECT, project, [], reporter)
    return [*removed, Path(file)]
