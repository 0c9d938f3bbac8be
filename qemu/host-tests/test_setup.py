# SPDX-License-Identifier: GPL-2.0
"""Setting up is cached, safe to interrupt, and says what it lacks."""

import os
import shutil
import subprocess


def cached(cache, builder):
    script = f'source scripts/lib.sh; build() {{ {builder}; }}; cached entry "making it" build'
    environment = os.environ | {"SLUICE_CACHE": str(cache)}
    options = {"capture_output": True, "text": True, "start_new_session": True}
    return subprocess.run(["bash", "-c", script], env=environment, check=False, **options)


def test_interrupted_step_runs_again_and_a_finished_one_does_not(tmp_path):
    note = 'echo ran >>"$1/runs"'
    assert cached(tmp_path, f"{note}; kill -KILL 0").returncode != 0
    failed = cached(tmp_path, f"{note}; echo the cause; false")
    assert failed.returncode != 0
    assert "the cause" in failed.stderr

    finished, again = cached(tmp_path, note), cached(tmp_path, note)
    assert finished.stdout == again.stdout == f"{tmp_path}/entry\n"
    assert "making it" in finished.stderr
    assert again.stderr == ""
    assert (tmp_path / "entry/runs").read_text().count("ran") == 3


def test_host_without_apt_is_told_what_to_install(tmp_path):
    for tool in ("bash", "cut", "dirname", "grep", "realpath", "sha256sum", "xargs", "echo"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    environment = {"PATH": str(tmp_path), "SLUICE_CACHE": str(tmp_path / "cache")}
    outcome = subprocess.run(
        ["scripts/build-root"], env=environment, capture_output=True, text=True, check=False
    )
    assert outcome.returncode != 0
    assert "please install: bubblewrap mmdebstrap" in outcome.stderr
