"""torch.distributed on the back end "lockstep". Nothing here imports it: PyTorch must find it."""

import gc
import random
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import on_communicators, on_process_group

import lockstep as ls

Op = dist.ReduceOp
TYPES = [torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.int8, torch.uint8, torch.int16]
TYPES += [torch.int32, torch.int64, torch.bool, torch.complex64, torch.complex128]


def values(rank, *shape, dtype=torch.float32, tag=0):
    """Each rank's and element's own. They are small whole numbers, so that every type sums them exactly."""
    generator = torch.Generator().manual_seed(1000 * tag + rank)
    real, imaginary = torch.randint(-40, 40, (2, *shape), generator=generator)
    if dtype.is_complex:
        return (real + 1j * imaginary).to(dtype)
    return real > 0 if dtype == torch.bool else real.to(dtype)


class Layouts:
    """Gives each tensor a layout at random, which differs between ranks, in memory that must not change."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.padded = []

    def __call__(self, tensor):
        kind = self.random.choice(["plain", "transposed", "gaps", "offset"])
        if kind == "plain" or tensor.dim() != 2:
            return tensor.clone()
        if kind == "transposed":
            return tensor.T.clone(memory_format=torch.contiguous_format).T
        rows, columns = tensor.shape
        memory = torch.ones(
            (rows + 1, 2 * columns) if kind == "gaps" else (rows + 1, columns), dtype=tensor.dtype
        )
        view = memory[1:, ::2] if kind == "gaps" else memory[1:]
        self.padded.append((memory, view))
        return view.copy_(tensor)

    def check_padding(self):
        for memory, view in self.padded:
            view.fill_(1)
            assert (memory == 1).all()


def check_every_collective(rank, dtype, lay, is_async):
    def of(peer, rows=3):
        return values(peer, rows, 4, dtype=dtype, tag=rows)

    def room(rows=3):
        return lay(torch.zeros(rows, 4, dtype=dtype))

    def check(function, outputs, expected, *arguments, **keywords):
        work = function(*arguments, async_op=is_async, **keywords)
        if is_async:
            work.wait()
            assert work.is_completed()
        for output, wanted in zip(outputs, expected, strict=True):
            assert torch.equal(output, wanted), (function.__name__, dtype)

    everyone = [of(peer) for peer in range(3)]
    whole, total, own = torch.cat(everyone), of(0) + of(1) + of(2), lay(of(rank))
    check(dist.all_reduce, [x := lay(own)], [total], x)
    check(dist.reduce, [x := lay(own)], [total if rank == 1 else own], x, dst=1)
    check(dist.broadcast, [x := lay(own)], [of(2)], x, src=2)
    check(dist.all_gather, xs := [room() for _ in range(3)], everyone, xs, own)
    uneven = [of(peer, peer) for peer in range(3)]
    check(dist.all_gather, xs := [room(peer) for peer in range(3)], uneven, xs, lay(of(rank, rank)))
    check(dist.all_gather_single, [x := room(9)], [whole], x, own)
    xs = [room() for _ in range(3)] if rank == 2 else []
    check(dist.gather, xs, everyone if xs else [], own, xs or None, dst=2)
    xs = [room(9)] if rank == 2 else []
    check(dist.gather_single, xs, [whole] if xs else [], own, *xs, dst=2)
    check(dist.scatter, [x := room()], [own], x, [lay(it) for it in everyone] if rank == 1 else None, src=1)
    rows = total[rank : rank + 1]
    check(dist.reduce_scatter_single, [x := room(1)], [rows], x, own)
    check(dist.reduce_scatter, [x := room(1)], [rows], x, [lay(it) for it in own.split(1)])
    parts = [lay(it) for it in own.split([0, 1, 2])]
    check(dist.reduce_scatter, [x := room(rank)], [total.split([0, 1, 2])[rank]], x, parts)
    check(dist.all_to_all_single, [x := room()], [torch.stack([it[rank] for it in everyone])], x, own)
    taken = [it.split([0, 1, 2])[rank] for it in everyone]
    check(dist.all_to_all_single, [x := room(3 * rank)], [torch.cat(taken)], x, own, [rank] * 3, [0, 1, 2])
    check(dist.all_to_all, xs := [room(rank) for _ in range(3)], taken, xs, parts)
    check(dist.barrier, [], [])

    longer = [of(peer, 6) for peer in range(3)]
    longer_total = longer[0] + longer[1] + longer[2]
    lists = [[room(), room(6)] for _ in range(3)]
    with pytest.warns(FutureWarning):
        dist.all_gather_coalesced(lists, [own, lay(longer[rank])])
    assert all(torch.equal(a, everyone[p]) and torch.equal(b, longer[p]) for p, (a, b) in enumerate(lists))
    for function, outputs, expected in [
        (lambda out, _: dist.all_reduce(out), [lay(own), lay(longer[rank])], [total, longer_total]),
        (dist.all_gather_single, [room(9), room(18)], [whole, torch.cat(longer)]),
        (dist.reduce_scatter_single, [room(1), room(2)], [rows, longer_total.split(2)[rank]]),
    ]:
        with dist._coalescing_manager(async_ops=is_async) as manager:
            function(outputs[0], own)
            function(outputs[1], lay(longer[rank]))
        manager.wait()
        assert all(map(torch.equal, outputs, expected))

    ring = [dist.P2POp(dist.irecv, x := room(), (rank - 1) % 3), dist.P2POp(dist.isend, own, (rank + 1) % 3)]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    assert torch.equal(x, of((rank - 1) % 3)) and torch.equal(own, of(rank))


@pytest.mark.parametrize("method", ["shm", "tcp"])
def test_every_collective_is_right_for_every_type_whatever_the_ranks_layouts(method):
    def body(rank):
        lay = Layouts(seed=rank)
        for dtype in TYPES:
            for is_async in (False, True):
                check_every_collective(rank, dtype, lay, is_async)
        lay.check_padding()

    on_process_group(3, body, method=method)


def test_the_check_of_layouts_catches_pytorchs_gloo():
    def body(rank):
        matrix = values(rank, 6, 4)
        dist.all_reduce(matrix[:, 1])
        expected = values(rank, 6, 4)
        expected[:, 1] = values(0, 6, 4)[:, 1] + values(1, 6, 4)[:, 1]
        return torch.equal(matrix, expected)

    assert on_process_group(2, body) == [True, True]
    if torch.__version__ < "2.15":
        assert on_process_group(2, body, backend="gloo") == [False, False]


def test_tensors_whose_memory_is_not_their_values():
    def body(rank):
        dist.all_reduce(expanded := torch.tensor([[1.0], [2.0]]).expand(2, 3))
        assert expanded.tolist() == [[2] * 3, [4] * 3]
        with pytest.raises(ValueError, match="expanded tensor") if rank else torch.no_grad():
            dist.all_reduce(torch.ones(1).expand(2) if rank else torch.tensor([1.0, 2.0]))
        numbers = torch.tensor([1 + 2j, 0])
        dist.reduce_scatter_single(
            out := torch.zeros(1, dtype=numbers.dtype), numbers.conj() if rank else numbers
        )
        assert out == [2, 0][rank]
        dist.all_gather_single(
            out := torch.zeros(2), numbers[:1].conj().imag if rank else torch.tensor([5.0])
        )
        assert out.tolist() == [5, -2]
        weight = torch.nn.Parameter(torch.ones(2, 3).T)
        with torch.inference_mode():
            inferred = torch.ones(2, 3).T
        for tensor in (weight, inferred, scalar := torch.tensor(1.0)):
            dist.all_reduce(tensor, async_op=True).wait()
        assert (weight == 2).all() and (inferred == 2).all() and scalar == 2
        dist.broadcast(odd := torch.tensor([2.0**rank]).to(torch.float8_e8m0fnu), 1)
        assert odd.float() == 2

    on_process_group(2, body)


def test_a_communicator_takes_tensors_and_refuses_those_whose_memory_is_not_their_values():
    def body(comm):
        for tensor in (torch.ones(3, dtype=torch.bfloat16), torch.ones(3, requires_grad=True)):
            comm.all_reduce(tensor)
            assert tensor.tolist() == [2, 2, 2]
        for tensor in (torch.tensor([1j]).conj(), torch.tensor([1j]).conj().imag):
            with pytest.raises(ls.InvalidArgumentError):
                ls.Communicator(0, 1, None).all_reduce(tensor)

    on_communicators(2, body)


def test_every_op():
    def body(rank):
        a, b = (values(peer, 9, dtype=torch.int32) for peer in range(2))
        ops = [Op.PRODUCT, Op.MIN, Op.MAX, Op.BAND, Op.BOR, Op.BXOR, Op.AVG]
        results = [
            a * b,
            a.minimum(b),
            a.maximum(b),
            a & b,
            a | b,
            a ^ b,
            (a + b).div(2, rounding_mode="trunc"),
        ]
        for op, expected in zip(ops, results, strict=True):
            dist.all_reduce(x := (a, b)[rank].clone(), op)
            assert torch.equal(x, expected), op
        for op, expected in [(Op.SUM, [1, 1, 0]), (Op.PRODUCT, [1, 0, 0]), (Op.BXOR, [0, 1, 0])]:
            dist.all_reduce(x := torch.tensor([True, rank == 0, False]), op)
            assert x.view(torch.uint8).tolist() == expected
        dist.all_reduce(x := torch.tensor([40000.0], dtype=torch.float16), Op.AVG)
        assert x == 40000
        for factor in (rank + 2.0, torch.tensor([rank + 2.0])):
            premultiplied = dist._make_nccl_premul_sum(factor)
            dist.all_reduce(x := torch.tensor([1.0, 10.0]), premultiplied)
            dist.reduce_scatter_single(y := torch.zeros(1), own := torch.tensor([1.0, 10.0]), premultiplied)
            assert x.tolist() == [5, 50] and y == x[rank] and own.tolist() == [1, 10]
        sparse = torch.sparse_coo_tensor([[0, rank + 1]], [[1.0, 2.0]] * 2, (4, 2), check_invariants=True)
        dist.all_reduce(sparse)
        assert sparse.to_dense().tolist() == [[2, 4], [1, 2], [1, 2], [0, 0]]

    on_process_group(2, body)


def test_messages_go_by_their_tags_and_may_come_from_any_rank():
    def body(rank):
        if rank:
            works = [dist.isend(values(rank, 100_000, tag=tag), 0, tag=tag) for tag in (1, 2)]
            return [work.wait() for work in works] and None
        x = torch.zeros(100_000)
        for tag in (2, 1):
            senders = set()
            for _ in range(2):
                senders.add(sender := dist.recv(x, tag=tag))
                assert torch.equal(x, values(sender, 100_000, tag=tag))
            assert senders == {1, 2}
        return None

    on_process_group(3, body)


def test_asynchronous_calls_wait_for_nobody_and_can_be_polled():
    def body(rank):
        other = dist.new_group()
        x, y, word = torch.ones(1), torch.ones(1), torch.ones(1)
        if rank:
            dist.recv(word, 0)
            dist.all_reduce(y, group=other)
            dist.all_reduce(x)
            return dist.send(word, 0)
        works = [dist.all_reduce(x, async_op=True), dist.all_reduce(y, group=other, async_op=True)]
        works.append(dist.irecv(answer := torch.zeros(2, 1)[1], 1))
        assert not any(work.is_completed() for work in works)
        with pytest.raises(TimeoutError):
            works[0].wait(timedelta(milliseconds=1))
        doubled = works[0].get_future().then(lambda future: future.value()[0] * 2)
        received = works[2].get_future()
        dist.send(word, 1)
        deadline = time.monotonic() + 60
        while not works[1].is_completed():
            assert time.monotonic() < deadline
        assert doubled.wait() == 4 and works[1].result()[0] == 2 and received.wait()[0] == answer == 1
        return None

    on_process_group(2, body)


def test_a_callback_can_make_calls_and_all_ranks_order_them_alike():
    def body(rank):
        def twice(future):
            return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

        futures = []
        for number in range(30):
            work = dist.all_reduce(torch.tensor([number]), async_op=True)
            if random.Random(2 * number + rank).random() < 0.5:
                work.wait()
            futures.append(work.get_future().then(twice))
        assert [future.wait().item() for future in futures] == [4 * number for number in range(30)]

    on_process_group(2, body)


def test_other_back_ends_works_are_as_they_were():
    def body(rank):
        gloo = dist.new_group(backend="gloo")
        work = dist.all_reduce(torch.ones(1), group=gloo, async_op=True)
        work.wait()
        assert work.is_completed()
        assert (
            dist.recv(torch.ones(1), group=gloo) == 1 if rank == 0 else not dist.send(torch.ones(1), 0, gloo)
        )

    on_process_group(2, body)


def test_subgroups_by_rank_and_by_splitting():
    def body(rank):
        pair = dist.new_group([1, 3])
        dist.all_reduce(x := torch.tensor([rank]), group=dist.new_subgroups(2)[0])
        assert x == [1, 5][rank // 2]
        if rank % 2:
            dist.broadcast(x := torch.tensor([rank]), src=3, group=pair)
            assert x == 3
        half = dist.group.WORLD.split_group([0, 2] if rank % 2 == 0 else [1, 3], group_name=f"half{rank % 2}")
        half.allreduce([x := torch.tensor([rank])]).wait()
        assert x == [2, 4][rank % 2]

    on_process_group(4, body)


def test_pytorchs_debug_mode_can_wrap_it():
    def body(rank):
        dist.set_debug_level(dist.DebugLevel.DETAIL)
        group = dist.new_group()
        gc.collect()
        dist.all_reduce(total := torch.ones(1), group=group)
        dist.all_reduce(total, group=group, async_op=True).wait()
        assert total == 4

    on_process_group(2, body)


def test_it_stands_beside_a_back_end_for_another_device():
    """Gloo takes NCCL's place, which needs a GPU."""

    def body(rank):
        dist.all_reduce((matrix := torch.ones(3, 2))[:, 1])
        assert matrix.tolist() == [[1, 2]] * 3
        assert dist.get_backend_config() == "cpu:lockstep,cuda:gloo"
        dist.all_gather_object(objects := [None, None], {"rank": rank})
        assert objects == [{"rank": 0}, {"rank": 1}]

    on_process_group(2, body, backend="cpu:lockstep,cuda:gloo")
