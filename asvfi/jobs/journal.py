"""The key under which a study's finished runs are kept. Costly runs outlive every change that cannot alter them.

What the function imports and reads shows only as it runs. So each key has a folder of `reads` records, and is used
again while all of them hold. Undoing an edit finds the earlier key, and its runs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from asvfi import reads
from asvfi.config.schema import Config
from asvfi.config.study import StudyConfig
from asvfi.errors import InputError
from asvfi.files import content_digest, digest, file_digest
from asvfi.parallel import World
from asvfi.user_code import UserFile

_JOURNAL = "study/runs.restart"


def _records(config: Config) -> Path:
    """The folder of all keys that share what is known before any run."""
    study = config.study
    assert study is not None
    files = [content_digest(file) for file in [study.file, *config.depends_on] if file]
    name = str(study.function).rpartition(":")[2]
    return config.folder / _JOURNAL / "reads" / digest(name, files, study.output_names, study.gradients == "supplied")


def key(config: Config) -> str:
    """A hash of what a run's result depends on, its point aside."""
    study, records = config.study, _records(config)
    assert study is not None
    if study.function is None or study.file is None:
        return records.name
    if not records.parent.exists() and any((journal := config.folder / _JOURNAL).glob("*.nc")):
        stored = _key_without_records(study, study.file)
        return stored if any(journal.glob(f"{stored}-*.nc")) else records.name
    known = {folder.name: reads.recorded(folder) for folder in sorted(records.glob("*"))}
    now = {path: reads.present(study.file.parent / path) for path in set().union(*known.values())}
    holding = [name for name, recorded in known.items() if recorded.items() <= now.items()]
    return max(holding, key=lambda name: len(known[name]), default=digest(records.name, now) if now else records.name)


def _key_without_records(study: StudyConfig, file: Path) -> str:
    """The key of runs that release 0.1.0 stored: of the bytes of the file and of the neighbours that it imports."""
    files = {file}
    for name, module in UserFile(file).modules.items():
        path, home = Path(module.__file__ or ""), file.parent / name.partition(".")[0]
        if path.parent / path.stem == home or path.is_relative_to(home):
            files.add(path)
    source = digest(str(study.function).rpartition(":")[2], [file_digest(path) for path in sorted(files)])
    return digest(source, study.output_names, study.gradients == "supplied")


def require_unchanged(config: Config, planned: str) -> None:
    if key(config) != planned:
        raise InputError("the study's function, its table or a file that it uses changed during the run. Run it again.")


@contextmanager
def recording(config: Config, planned: str, world: World) -> Iterator[Path]:
    """Record what the function reads under the `planned` key, and give the folder of the finished runs."""
    study, journal = config.study, config.folder / _JOURNAL
    assert study is not None
    if world.rank == 0:
        require_unchanged(config, planned)
    records = world.broadcast(_records(config) / planned)
    inherited = world.rank == 0 and not records.exists() and any(journal.glob(f"{planned}-*.nc"))
    with reads.recording(records):
        if inherited and study.file:  # Every run may be stored, and then no call would leave a record.
            UserFile(study.file)
        world.rest()
        yield journal
