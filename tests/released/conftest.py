import tarfile
from pathlib import Path

import pytest


def extract_archive(archive, directory):
    with tarfile.open(archive) as files:
        files.extractall(directory)
    return directory


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """Files that commit db1d90b wrote from simulated traffic. The archive's generate.py made them; never rebuild it."""
    return extract_archive(Path(__file__).with_name("db1d90b.tar.xz"), tmp_path_factory.mktemp("db1d90b"))


@pytest.fixture(scope="session")
def stored_from_real_traffic(shared_directory, tmp_path_factory):
    return extract_archive(shared_directory / "released" / "db1d90b.tar.xz", tmp_path_factory.mktemp("db1d90b-real"))
