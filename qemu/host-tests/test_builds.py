# SPDX-License-Identifier: GPL-2.0
"""What sets the production module apart from the test build."""

import subprocess
from pathlib import Path


def sections(*environment):
    build = ["env", *environment, "scripts/build-module", "debug"]
    module = subprocess.check_output(build, text=True).strip()
    return subprocess.check_output(["readelf", "--wide", "--sections", module], text=True).split()


def test_only_the_test_build_contains_kunit_suites():
    assert ".kunit_test_suites" in sections("SLUICE_TEST=1")
    assert ".kunit_test_suites" not in sections("--unset=SLUICE_TEST")


def test_make_run_works_with_the_production_module():
    output = subprocess.check_output(["env", "--unset=SLUICE_TEST", "make", "run"], text=True)
    print(output)
    assert "the hashes match" in output
    assert ["bytes_received", str(64 << 20)] in [line.split() for line in output.splitlines()]


def test_ib_post_send_has_one_call_site():
    search = ["grep", "-rnE", r"\b(shim_)?ib_post_send\(", "rust", "kunit"]
    files = [line.split(":")[0] for line in subprocess.check_output(search, text=True).splitlines()]
    assert sorted(files) == ["rust/abstractions/verbs/direct.rs", "rust/bindings/shims.c"]


def test_the_five_mutations_still_apply():
    patches = sorted(Path("kunit/mutations").glob("*.patch"))
    assert len(patches) == 5
    for patch in patches:
        subprocess.run(["patch", "--dry-run", "--strip=1", f"--input={patch}"], check=True)
        assert f"fn {patch.stem}(" in Path("kunit/history.rs").read_text()


def test_bindings_assert_the_layout_of_what_rust_touches():
    module = subprocess.check_output(["scripts/build-module", "debug"], text=True).strip()
    generated = (Path(module).parent / "rust/bindings/generated.rs").read_text()
    for field in ("ib_wc::status", "rdma_cm_id::qp", "proto::init", "shim_sock::protocol_state"):
        assert f'"Size of {field.partition(":")[0]}"' in generated
        assert f'"Offset of field: {field}"' in generated
