"""The packages that CPack makes, and the library as FetchContent builds it."""

import shutil
import tarfile

from built import BUILD
from test_install import LIBDIR, SOURCE, configure_and_build, manuals_example, run


def test_cpack_makes_packages_that_run(tmp_path):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (tarball,) = tmp_path.glob("*.tar.gz")
    with tarfile.open(tarball) as archive:
        top = archive.getnames()[0].split("/")[0]
    run("tar", "xf", tarball, cwd=tmp_path)
    roots = [tmp_path / top]
    if shutil.which("dpkg-shlibdeps"):
        (package,) = tmp_path.glob("*.deb")
        assert "libhwy" in run("dpkg-deb", "--field", package, "Depends")
        run("dpkg-deb", "--extract", package, tmp_path / "deb")
        roots.append(tmp_path / "deb" / "usr")
    for root in roots:
        assert (root / LIBDIR / "cmake" / "lockstep" / "lockstep-config.cmake").exists()
        assert run(root / "bin" / "lockstep", "run", "--ranks", 1, "--", "echo", "here") == "[0] here\n"


def commit_sources(repository):
    """A repository of the files as they are now, committed or not."""
    shutil.copytree(
        SOURCE, repository, ignore=shutil.ignore_patterns(".*", "build", "build-*", "lockstep-results")
    )
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init", "--initial-branch=main"], ["add", "."], ["commit", "--message=Sources"]):
        run("git", *identity, *command, cwd=repository)


def test_fetch_content_builds_only_the_library(lockstep, tmp_path):
    commit_sources(tmp_path / "repository")
    manuals_example(tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(user LANGUAGES CXX)
        include(FetchContent)
        FetchContent_Declare(lockstep GIT_REPOSITORY {(tmp_path / "repository").as_uri()} GIT_TAG main)
        FetchContent_MakeAvailable(lockstep)
        add_executable(manual manual.cpp)
        target_link_libraries(manual PRIVATE lockstep::collectives)
    """)
    absent = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("CLI11", "GTest", "MPI", "benchmark")]
    configure_and_build(tmp_path, tmp_path / "build", *absent)
    objects = (tmp_path / "build" / "_deps" / "lockstep-build").rglob("*.o")
    targets = {part for path in objects for part in path.parts if part.endswith(".dir")}
    assert targets == {"lockstep_lib.dir", "lockstep_collectives.dir"}
    assert lockstep("run", "--", "build/manual").stdout.count("sum 3, last rank 1") == 2
