"""Saying which sources a project's files have chosen, once for each."""

import threading

from gpu_env.fetch import urls
from gpu_env.fetch.config import NetworkConfig
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Sources


class Notices:
    def __init__(self, sources: Sources, reporter: Reporter) -> None:
        self._sources, self._reporter = sources, reporter
        self._told: set[str] = set()
        self._lock = threading.Lock()

    def folders(self) -> None:
        project = self._sources.from_project
        for folder in (*self._sources.adopt, *self._sources.wheelhouses):
            if project and folder in project.values:
                self._tell(f"looking in {folder}, which {project.file} names")

    def index(self, url: str, config: NetworkConfig) -> None:
        """Call it after the request, which shows whether a login was needed."""
        project = self._sources.from_project
        if file := config.locations[url].project_file:
            line = f"asking {urls.shown(url)}, which {file} names"
            if urls.server(url) in config.logins.sent_to:
                line += "; a login is sent there"
            elif urls.server(url) in config.logins.kept_from:
                line += "; your login is not sent there, since others could read it"
            self._tell(line)
        elif project and project.has_manifest:
            self._tell(f"asking {urls.shown(url)}")

    def _tell(self, line: str) -> None:
        with self._lock:
            if line not in self._told:
                self._told.add(line)
                self._reporter.note(line)
