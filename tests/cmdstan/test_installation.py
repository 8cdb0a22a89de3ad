import os
import platform
import shutil
import sys
from pathlib import Path

import pytest

from napari_ubn_spots import Progress
from napari_ubn_spots.cli import main
from napari_ubn_spots.cmdstan import CmdStanMissing, executable, find_installation, install, installation
from napari_ubn_spots.outliers.fit import fit_outliers


@pytest.fixture
def bare_machine(cmdstan, tmp_path, monkeypatch):
    """An empty home folder, and no programs."""
    for name in ("CMDSTAN", "CONDA_PREFIX", "CONDA_EXE", "MAMBA_EXE", "CXX", "MAKE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "USERPROFILE", "PATH"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    return tmp_path


def outline_of(cmdstan, root, version):
    """The files by which an installation is recognised."""
    (root / "bin").mkdir(parents=True)
    (root / "makefile").write_text(f"CMDSTAN_VERSION := {version}\n")
    for program in cmdstan.root.glob("bin/stanc*"):
        (root / "bin" / program.name).touch()
    return root.resolve()


def test_without_cmdstan_the_message_says_how_to_get_it(bare_machine):
    with pytest.raises(CmdStanMissing, match=r"none is installed.*ubn-spots install-stan"):
        fit_outliers(range(6), [0.1, 1.3, 1.8, 3.2, 3.9, 5.1], engine="stan")


def test_without_conda_or_a_compiler_the_installer_says_what_is_missing(bare_machine, capsys):
    assert main(["install-stan"]) == 1
    assert "make and a C++ compiler" in capsys.readouterr().err


def test_compiling_without_a_compiler_says_what_is_missing(cmdstan, bare_machine):
    outline_of(cmdstan, bare_machine / ".cmdstan/cmdstan-2.39.0", "2.39.0")
    with pytest.raises(CmdStanMissing, match=r"C\+\+ compiler.*apt install"):
        executable("outlier_regression", Progress())


def test_a_conda_build_that_cannot_be_activated_says_so(cmdstan, bare_machine):
    outline_of(cmdstan, bare_machine / "bin/cmdstan", "2.39.0")
    (bare_machine / "conda-meta").mkdir()
    with pytest.raises(CmdStanMissing, match="Activate"):
        executable("outlier_regression", Progress())


@pytest.fixture
def windows(bare_machine, monkeypatch):
    """Windows' choices of command. They run on Linux here, so nothing is compiled with them."""
    monkeypatch.setattr(installation, "WINDOWS", True)
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    monkeypatch.setattr(os, "pathsep", ";")
    return bare_machine


def test_on_windows_a_conda_build_uses_its_plain_make(cmdstan, windows, monkeypatch):
    outline_of(cmdstan, windows / "bin/cmdstan", "2.39.0")
    (windows / "conda-meta").mkdir()
    monkeypatch.setenv("CONDA_PREFIX", str(windows))
    assert find_installation().make_command() == ["make"]


@pytest.mark.parametrize(
    ("compiler", "make"),
    [
        ("RTools44/x86_64-w64-mingw32.static.posix/bin/g++", "RTools44/usr/bin/make"),
        ("RTools40/mingw64/bin/g++", "RTools40/usr/bin/mingw32-make"),
    ],
)
def test_on_windows_rtools_is_found_though_it_is_off_the_path(cmdstan, windows, monkeypatch, compiler, make):
    monkeypatch.setattr(platform, "machine", lambda: "AMD64")
    outline_of(cmdstan, windows / ".cmdstan/cmdstan-2.39.0", "2.39.0")
    with pytest.raises(CmdStanMissing, match="install_cxx_toolchain"):
        find_installation().make_command()
    for program in (windows / ".cmdstan" / compiler, windows / ".cmdstan" / make):
        program.parent.mkdir(parents=True)
        program.touch(0o755)
    assert find_installation().make_command() == [Path(make).name]
    assert str((windows / ".cmdstan" / compiler).parent) in find_installation().run_environment()["PATH"]


def test_on_windows_without_conda_the_installer_gets_a_compiler(windows):
    assert installation._install_command(windows)[-1] == "--compiler"


def test_an_existing_installation_is_used_as_it_is(cmdstan, bare_machine, monkeypatch, capsys):
    monkeypatch.setenv("CMDSTAN", str(cmdstan.root))
    assert main(["install-stan", "--no-compile"]) == 0
    assert str(cmdstan.root) in capsys.readouterr().out
    assert not list(bare_machine.iterdir())


def test_the_newest_built_installation_is_found(cmdstan, bare_machine):
    folder = bare_machine / ".cmdstan"
    outline_of(cmdstan, folder / "cmdstan-2.9.0", "2.9.0")
    with pytest.raises(CmdStanMissing, match=r"only CmdStan 2\.9\.0"):
        find_installation()
    newest = outline_of(cmdstan, folder / "cmdstan-2.38.0", "2.38.0")
    shutil.rmtree(outline_of(cmdstan, folder / "cmdstan-2.40.0", "2.40.0") / "bin")
    assert find_installation().root == newest


def test_a_wrong_variable_is_named_and_not_installed_over(bare_machine, monkeypatch):
    monkeypatch.setenv("CMDSTAN", str(bare_machine / "nowhere"))
    with pytest.raises(ValueError, match=r"CMDSTAN names .*nowhere"):
        install(Progress())


def test_a_failed_installation_is_reported_and_removed(bare_machine, monkeypatch):
    manager = bare_machine / "manager"
    manager.write_text(
        f"#!{sys.executable}\nimport os, sys\n"
        "os.makedirs(sys.argv[sys.argv.index('--prefix') + 1])\nsys.exit('no space left')"
    )
    manager.chmod(0o755)
    monkeypatch.setenv("MAMBA_EXE", str(manager))
    with pytest.raises(RuntimeError, match=r"(?s)could not be installed.*no space left"):
        install(Progress())
    assert not any(map(Path.is_dir, (bare_machine / ".cmdstan").iterdir()))
