"""CUDA graphs on the stand-in: what a replay does, and what a capture forbids."""

import weakref

import pytest

pytest.importorskip("triton", reason="needs the `gpu` extra")
torch = pytest.importorskip("torch", reason="needs the `gpu` extra")

from sutro_check import standin  # noqa: E402
from sutro_check.standin import streams  # noqa: E402
from sutro_check.testing.forked import on_both, on_the_standin  # noqa: E402


def captured(work):
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        returned = work()
    return graph, returned


def warmed_up(work):
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        work()
    torch.cuda.current_stream().wait_stream(side)


@on_both
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_capture_runs_nothing_and_a_replay_runs_no_python(mode):
    calls, scale = [], torch.tensor(2.0)

    def work():
        calls.append(count.add_(1))
        top = torch.empty(0, device="cuda")
        torch.mul(x.T.reshape(-1), scale, out=top)
        return (top[1:] + count // (count - 1).clamp_min(1)).sort(descending=True).values

    with mode():
        x, count = torch.zeros(2, 2, device="cuda"), torch.zeros((), dtype=int, device="cuda")
        graph, y = captured(work)
        assert count == 0
        x.copy_(torch.tensor([[1, 2], [3, 4]]))
        scale.fill_(100)  # a scalar on the host was captured by value
        for _ in range(5):
            graph.replay()
        assert (len(calls), int(count), y.tolist()) == (1, 5, [9, 7, 5])


@on_both
def test_each_replay_draws_new_numbers_and_a_seed_repeats_them():
    graph, noise = captured(lambda: torch.randn(8, device="cuda"))

    def two_replays():
        torch.cuda.manual_seed(3)
        return [graph.replay() or noise.tolist() for _ in range(2)]

    first, second = two_replays()
    assert first != second
    assert two_replays() == [first, second]


@on_both
@pytest.mark.parametrize("fused", [False, True])
def test_a_captured_training_step_trains_as_the_eager_one_does(fused):
    def train(in_a_graph):
        torch.manual_seed(0)
        x, labels = torch.randn(32, 4).cuda(), torch.randint(3, (32,)).cuda()
        layers = torch.nn.Linear(4, 8, bias=False), torch.nn.BatchNorm1d(8), torch.nn.Linear(8, 3)
        model = torch.nn.Sequential(*layers).cuda()
        optimizer = torch.optim.AdamW(model.parameters(), 0.1, capturable=True, fused=fused)

        def step():
            optimizer.zero_grad()
            targets = torch.nn.functional.one_hot(labels, 3).float()
            torch.nn.functional.cross_entropy(model(x), targets).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()

        warmed_up(step)
        repeat = captured(step)[0].replay if in_a_graph else step
        for _ in range(5):
            repeat()
        return model.state_dict()

    torch.testing.assert_close(train(True), train(False))


BREACHES = {
    "x.sum().item()": r"\.item\(\) reads a value back",
    "bool(x[0])": r"\.item\(\) reads a value back",
    "x.tolist()": "needs pinned memory",
    "x.cpu()": "needs pinned memory",
    "torch.tensor([1.0], device='cuda')": "needs pinned memory",
    "x.copy_(pinned)": "non_blocking=True",
    "x[[0, 1]]": "an index, such as a list",
    "x[x > 0]": "indexing by a mask",
    "x.nonzero()": "nonzero's result depends on the data",
    "torch.nn.functional.one_hot(x.long())": "reads a value back",
    "torch.linalg.cholesky(x.diag())": "use an _ex function",
    "torch.cuda.synchronize()": "waits for the card",
    "torch.cuda.current_stream().synchronize()": "waits for a stream",
    "torch.optim.Adam([x]).step()": "capturable is False",
}


@on_both
@pytest.mark.parametrize("code", BREACHES)
def test_a_capture_refuses_what_needs_the_host(code):
    names = {"torch": torch, "x": torch.ones(2).cuda(), "pinned": torch.ones(2).pin_memory()}
    eval(code, names)  # it is legal outside a capture
    emulated = torch.cuda.Stream is streams.Stream  # CUDA's own messages say less
    with pytest.raises(RuntimeError, match=BREACHES[code] if emulated else None) as raised:
        captured(lambda: eval(code, names))
    assert standin.why_not_checked(raised.value) is None


@on_both
def test_a_breach_that_the_entry_catches_still_spoils_the_capture():
    def work():
        with pytest.raises(RuntimeError):
            x.item()

    x = torch.ones(1, device="cuda")
    with pytest.raises(RuntimeError, match="capture"):
        captured(work)


@on_both
def test_a_capture_allows_pinned_copies_and_masked_fills():
    def work():
        x.copy_(source, non_blocking=True)
        x[x > 2] = 0
        x[:1] = 9
        target.copy_(x, non_blocking=True)

    source, target = (torch.zeros(3, pin_memory=True) for _ in range(2))
    x = torch.zeros(3, device="cuda")
    graph, _ = captured(work)
    source.numpy()[:] = 1, 2, 3
    graph.replay()
    torch.cuda.synchronize()
    assert target.tolist() == [9, 2, 0]


@on_both
@pytest.mark.parametrize("joined", [True, False])
def test_a_side_stream_takes_part_in_a_capture_and_must_rejoin_it(joined):
    def work():
        side.wait_stream(main := torch.cuda.current_stream())
        with torch.cuda.stream(side):
            x.add_(1)
        if joined:
            main.wait_stream(side)

    x, side = torch.zeros(1, device="cuda"), torch.cuda.Stream()
    if joined:
        graph, _ = captured(work)
        assert [x.item(), graph.replay() or x.item()] == [0, 1]
    else:
        with pytest.raises(RuntimeError, match="unjoined"):
            captured(work)


@on_both
def test_work_on_a_stream_that_never_joined_is_not_in_the_graph():
    def work():
        y.add_(1)
        with torch.cuda.stream(side):
            x.add_(1)

    (x, y), side = torch.zeros(2, device="cuda"), torch.cuda.Stream()
    graph, _ = captured(work)
    for _ in range(3):
        graph.replay()
    torch.cuda.synchronize()
    assert (x.item(), y.item()) == (1, 3)


@on_the_standin
def test_a_replay_holds_a_temporary_only_while_it_needs_it():
    def note(tensor):
        held.append(sum(storage() is not None for storage in storages))
        storages.append(weakref.ref(tensor.untyped_storage()))

    def work():
        y = x
        for _ in range(10):
            streams.enqueue(note, y := y + 1)
        return y

    x, storages, held = torch.zeros(4, device="cuda"), [], []
    graph, y = captured(work)
    graph.replay()
    assert (y.tolist(), held) == ([10] * 4, [0] * 10)


@on_the_standin
def test_only_a_replay_that_would_change_nothing_is_skipped():
    def work():
        streams.enqueue(lambda: runs.append(1), repeatable=True)
        return x + 1

    x, runs = torch.zeros(1, device="cuda"), []
    graph, y = captured(work)
    for _ in range(10):
        graph.replay()
    assert (len(runs), y.item()) == (1, 1)
    for change, wanted in ((y.zero_, 1), (lambda: x.fill_(5), 6)):
        change()
        graph.replay()
        assert y.item() == wanted


@on_the_standin
def test_an_entrys_own_error_in_a_compiled_function_is_not_taken_for_a_refusal():
    def work():
        raise RuntimeError("my captured value is wrong")

    with pytest.raises(RuntimeError, match="my captured value") as raised:
        captured(torch.compile(work))
    assert standin.why_not_checked(raised.value) is None
