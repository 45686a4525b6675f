"""Only a warm-up's compiled code and a few libraries carry over from one job to the next."""

import contextlib
import shutil

import pytest

from sutro_check.data import tables
from sutro_check.errors import LearnerError
from sutro_check.run.worker import caches, preload

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("own_cache")]

COUNT = """
(folder := Path(os.environ['TRITON_CACHE_DIR'])).mkdir(parents=True, exist_ok=True)
with open(folder / 'runs', 'a') as file:
    file.write('.')
answer = len((folder / 'runs').read_text())
"""
COMPILED = b"""
import numba
from sutro_check.base.jit import jit

@jit
def ours(): return 1

@numba.njit(cache=True)
def theirs(): return 2
"""


def test_a_warm_up_reaches_every_later_job_and_they_reach_none(script):
    with script() as first:
        assert (first.worker.is_warm("gpu"), first.run(COUNT, cache="gpu")) == (False, 1)
        assert first.run(COUNT, cache="gpu", warming=True) == 1
        assert [first.run(COUNT, cache=name) for name in ("gpu", "gpu", "grid")] == [2, 2, 1]
    with script() as later:
        assert (later.worker.is_warm("gpu"), later.run(COUNT, cache="gpu")) == (True, 2)
    with script({"other.py": b""}) as other:
        assert not other.worker.is_warm("gpu")


def test_a_warm_up_with_no_sandbox_serves_no_run_with_one(script):
    with script(sandbox=False) as unconfined, script() as confined:
        if not confined.worker.sandbox:
            pytest.skip("this machine has no sandbox")
        unconfined.run(COUNT, warming=True)
        assert confined.run(COUNT) == 1


def test_numba_compiles_in_the_warm_up_alone(script):
    code = """
from compiled import ours, theirs
answer = [(f(), f.stats.cache_misses.total()) for f in (ours, theirs)]
"""
    with script({"compiled.py": COMPILED}) as entry:
        assert entry.run(code, warming=True) == [(1, 1), (2, 1)]
        assert entry.run(code) == [(1, 0), (2, 0)]


def test_triton_compiles_in_the_warm_up_alone(script):
    pytest.importorskip("triton")
    code = """
from triton.runtime.cache import get_cache_manager
cache = get_cache_manager('00')
if not (answer := cache.get_group('k.json')):
    cache.put_group('k.json', {'k.ptx': cache.put('code', 'k.ptx')})
else:
    answer = Path(answer['k.ptx']).read_text()
"""
    with script() as entry:
        assert [entry.run(code, warming=warming) for warming in (True, False)] == [None, "code"]


def test_a_damaged_or_outdated_cache_asks_for_another_warm_up(script, own_cache, monkeypatch):
    with script() as entry:
        entry.run(COUNT, warming=True)
    with script() as entry, monkeypatch.context() as patch:
        patch.setattr(caches, "software", lambda _: "after an upgrade")
        assert not entry.worker.is_warm("import")
    [path] = own_cache.glob("compiled/entries/*")
    path.write_bytes(path.read_bytes().replace(b"runs", b"ruin"))
    with script() as entry:
        assert (entry.worker.is_warm("import"), entry.run(COUNT)) == (False, 1)


def test_a_warm_up_that_dies_leaves_no_half_written_file(script):
    with script() as entry:
        with contextlib.suppress(LearnerError):
            entry.run(COUNT + "os._exit(1)", warming=True)
        assert (entry.worker.is_warm("import"), entry.run(COUNT)) == (True, 1)


@pytest.mark.parametrize(
    "link",
    [
        f"os.symlink({str(tables.SHIPPED.parent)!r}, '../cache')",
        f"os.mkdir('../cache'); os.symlink({str(tables.SHIPPED)!r}, '../cache/small.npz')",
        "os.mkdir('../cache'); os.mkfifo('../cache/small.npz')",
    ],
    ids=["a link to a folder", "a link to a file", "a pipe"],
)
def test_the_judge_copies_only_plain_files_into_a_cache(link, script):
    with script() as entry:
        entry.run(link, warming=True)
        assert not entry.run("answer = os.path.lexists('../cache/small.npz')")


def test_only_listed_libraries_are_preloaded(script):
    code = "answer = [name in sys.modules for name in ('numpy.fft', 'wave')]"
    with script() as entry:
        assert entry.run(f"{code}; import numpy.fft, wave", warming=True) == [False, False]
        assert entry.run(code) == [True, False]


@pytest.mark.parametrize("warming", [True, False])
def test_only_a_warm_up_can_leave_a_message_in_the_names_that_it_imports(warming, script):
    leave = "import numpy.fft; sys.modules['sutro_check.reference.x314159'] = sys"
    find = """
frame = sys._getframe()
while frame.f_code.co_name != 'serve':
    frame = frame.f_back
answer = '314159' in repr(frame.f_locals), 'numpy.fft' in sys.modules
"""
    with script() as entry:
        entry.run(leave, warming=warming)
        assert entry.run(find, cache="grid", warming=True) == (warming, warming)
    with script() as later:
        assert later.run(find, cache="grid") == (warming, warming)


def test_a_job_cannot_have_the_unconfined_server_run_the_commands():
    names = ["sutro_check.__main__.tasks", "sutro_check.testing.forked.preload.tasks"]
    assert preload.allowed([*names, "sutro_check.a100.tasks"]) == ["sutro_check.a100.tasks"]


def test_what_may_open_cuda_is_not_listed(monkeypatch, tmp_path):
    names = ["cupy", "numba.cuda", "torch", "torch._dynamo", "torch.utils.cpp_extension"]
    monkeypatch.setattr(preload.paths, "devices", lambda: [tmp_path / "nvidia0"])
    assert preload.allowed(names) == ["torch"]


def test_a_setting_made_before_an_import_holds_in_every_job(script):
    code = """
os.environ['NUMBA_OPT'] = '1'
answer = 'numba' in sys.modules
import numba
"""
    with script() as entry:
        assert [entry.run(code, warming=True), entry.run(code)] == [False, False]


def test_a_learner_can_set_its_own_thread_count(script):
    code = b"import numba\nnumba.set_num_threads(3)\ncount = numba.get_num_threads()"
    with script({"threads.py": code}) as entry:
        assert entry.run("from threads import count as answer") == 3


@pytest.mark.skipif(not (shutil.which("ninja") and shutil.which("gcc")), reason="needs ninja, gcc")
def test_ninja_builds_again_only_if_a_source_or_a_header_has_changed(script):
    code = r"""
(folder := Path(os.environ['TORCH_EXTENSIONS_DIR'])).mkdir(parents=True, exist_ok=True)
os.chdir(folder)
Path('value.h').write_text('#define VALUE %d')
Path('main.c').write_text('#include "value.h"\nint value() { return VALUE; }')
Path('build.ninja').write_text(
    'rule cc\n command = gcc -MMD -MF $out.d -shared $in -o $out\n depfile = $out.d\n deps = gcc\n'
    f'build main.so: cc {folder}/main.c\n'
)
answer = b'gcc' in subprocess.check_output(['ninja', '-v']), ctypes.CDLL('./main.so').value()
"""
    with script() as entry:
        assert entry.run(code % 1, warming=True) == (True, 1)
        assert [entry.run(code % 1), entry.run(code % 2)] == [(False, 1), (True, 2)]


def test_torch_compile_works_and_compiles_in_the_warm_up_alone(script):
    pytest.importorskip("torch")
    code = """
import torch, torch._inductor.config
# The vector instructions' probes would take five times as long as the rest.
torch._inductor.config.cpp.vec_isa_ok = False
answer = torch.compile(lambda a: a.sqrt())(torch.tensor([4.0])).item()
folder = Path(os.environ['TORCHINDUCTOR_CACHE_DIR'])
answer = answer, [path.stat().st_mtime_ns for path in folder.rglob('*.so')]
"""
    with script(time_s=300) as entry:
        root, [compiled_at] = entry.run(code, warming=True)
        assert (root, entry.run(code)) == (2, (2, [compiled_at]))
