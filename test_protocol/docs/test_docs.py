"""The manual's links lead somewhere, its commands run, and its figures are the product's."""

import os
import re
import runpy
import sys
from pathlib import Path

import pytest

from sutro_check.base import layout
from sutro_check.evidence import chain
from sutro_check.run.limits import Allowance
from sutro_check.submission import manifest
from sutro_check.testing.entries import frozen, gate, run, sutro, without_torch
from sutro_check.tiers import TIERS
from sutro_check.tracks import A100

ROOT = layout.suite_folder()


def text(page):
    return (ROOT / page).read_text("utf-8")


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text(page))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", text(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.fast
def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    """Other people's entries, which the README does not list, are no part of the manual."""
    entries = re.findall(r"\]\((submissions/[\w-]+)\)", text("README.md"))
    readmes = [ROOT / entry / "README.md" for entry in entries]
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *readmes]:
        prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", text(page))
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {path}#{anchor}"
    for page in ROOT.glob("docs/*.md"):
        assert f"(docs/{page.name})" in text("README.md")


@pytest.mark.fast
def test_every_rule_and_each_tiers_limits_are_documented():
    manual = text("docs/rules.md")
    for path in ROOT.glob(f"test_*/{layout.RULE_FILES}"):
        for rule in re.findall(r"def test_(\w+)", text(path)):
            is_a100 = any(map(path.match, A100.stages))
            page = "docs/a100-track.md" if is_a100 else "docs/rules.md"
            listed = f"`{rule}`" in text(page)
            assert listed, f"add a row for {rule} to {page}"
    limits = [Allowance().limits(tier) for tier in TIERS.values()]
    assert " | ".join(f"{each.time_s:,} s" for each in limits) in manual
    assert " | ".join(f"{each.memory_gib} GiB" for each in limits) in manual


@pytest.mark.fast
def test_the_example_manifest_is_valid():
    [example] = blocks("docs/submissions.md", "toml")
    manifest.check_seeds(manifest.parse(example.encode()))
    assert manifest.parse(example.encode()).claim("reference") == "bits"


@pytest.mark.slow
@pytest.mark.parametrize(
    "folder",
    layout.shipped_entries().values(),
    ids=lambda f: f.name,
    indirect=True,
    scope="session",
)
def test_the_readme_has_each_entrys_count_and_price(folder, runner):
    """It shares its runner with the entry's rules, so no program is built again."""
    row = re.search(rf"(?m)^\| \[{folder.name}\].*", text("README.md").replace("*", ""))
    figures = f"| {chain.read(folder)[-1].record('accuracy').accuracy.correct:,} | "
    if "grid" in runner.implementations():
        form, price = runner.grid.program().form, runner.grid.score()
        assert form == "parallel" or not price.upstream_refusal
        figures += f"{form} | {price.energy_fj:,} | {price.cycles:,} |"
    assert row, f"add a row for {folder.name} to README.md, with {figures}"
    assert figures in row[0]


@pytest.mark.slow
def test_an_authors_commands_run_as_written(tmp_path):
    """Two pages start with the same commands, and those run once."""
    lines = (blocks("README.md", "sh")[1] + blocks("docs/submissions.md", "sh")[0]).splitlines()
    script = "\n".join(dict.fromkeys(line.partition("#")[0].strip() for line in lines))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = run(["bash", "-e", "-c", script], tmp_path, {"PATH": path, **without_torch(tmp_path)})
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "my-entry/report.md").is_file()


@pytest.mark.slow
def test_the_example_learner_passes(tmp_path):
    sutro("new", tmp_path / "entry")
    (tmp_path / "entry/learner.py").write_text(*blocks("docs/submissions.md", "python"))
    assert gate(frozen(tmp_path / "entry")).verdict == "pass"


@pytest.mark.slow
def test_the_example_kernel_passes_its_own_checks(tmp_path):
    """Triton reads a kernel's source from its file."""
    pytest.importorskip("triton")
    _, *examples = blocks("docs/kernels.md", "python")
    (tmp_path / "example.py").write_text("".join(examples))
    assert runpy.run_path(str(tmp_path / "example.py"))["plan"].outputs == ["x"]


@pytest.mark.fast
def test_the_example_draw_runs():
    exec(*blocks("docs/data.md", "python"), namespace := {})
    assert namespace["first"].seed == 20261201
