import copy
import os
import threading
import zlib
from unittest import mock

import pytest
import spotcheck_probe
import torch
import torch._dynamo  # Each child would import it anew.
import torch.distributed.checkpoint.state_dict as dcp
from probed import differing, events_of, named, updates_of
from spotcheck_probe import journal
from spotcheck_probe.pytorch import prints
from torch import nn

SEAM = "weights", "optimizer", "schedule"


def small():
    return nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.Linear(3, 1))


def batch(step):
    return torch.randn(6, 4, generator=torch.Generator().manual_seed(step))


def train(model, opt, steps, after=lambda step: None):
    for step in steps:
        opt.zero_grad()
        model(batch(step)).square().mean().backward()
        opt.step()
        after(step)


def adam(model):
    return torch.optim.Adam(model.parameters(), 0.1)


def seam_of(tmp_path, build=small, optimize=adam, spoil=lambda model, opt: None, rebuild=None):
    """The save's line and the update after it, and the first update of a restart from that save."""

    def first():
        model = build()
        opt = optimize(model)
        train(model, opt, range(3))
        torch.save([model.state_dict(), opt.state_dict()], tmp_path / "save")
        train(model, opt, [3])

    def restart():
        torch.manual_seed(1)
        model = (rebuild or build)()
        opt = optimize(model)
        for each, state in zip([model, opt], torch.load(tmp_path / "save")):
            each.load_state_dict(state)
        spoil(model, opt)
        train(model, opt, [3])

    *_, saving, update = events_of(first)
    return named(saving, *SEAM), named(update, *SEAM), named(updates_of(restart)[0], *SEAM)


class Counting(torch.optim.Optimizer):
    def __init__(self, parameters):
        super().__init__(parameters, {"lr": 0.1, "window": (2, 3)})

    def step(self):
        for parameter in self.param_groups[0]["params"]:
            state = self.state[parameter]
            state["seen"] = state.get("seen", 0) + 1
            state["last"] = [*state.get("last", []), parameter.grad.clone()][-2:]
            parameter.data -= 0.1 * sum(state["last"]) / state["seen"]


@pytest.mark.parametrize(
    "build, optimize",
    [
        (small, adam),
        (small, lambda model: torch.optim.SGD(model.parameters(), 0.1, 0.9)),
        (small, lambda model: Counting(model.parameters())),
        (lambda: nn.Sequential(Widen(), small().double()), lambda model: torch.optim.NAdam(model.parameters())),
    ],
)
def test_a_sound_restart_has_the_fingerprints_of_the_run_it_was_cut_from(tmp_path, build, optimize):
    saving, update, restarted = seam_of(tmp_path, build, optimize)
    assert update.keys() == restarted.keys() >= saving.keys() >= {"model", "model.buffers"}
    assert differing(update, restarted) == differing(saving, restarted) == set()
    assert all("whole" in value for value in saving.values() if value["kind"] == "tensor")


class Widen(nn.Module):
    def forward(self, x):
        return x.double()


@pytest.mark.parametrize(
    "spoil, shown",
    [
        (lambda model, opt: model[0].bias.requires_grad_(False), {"model layout"}),
        (lambda model, opt: opt.param_groups[0].update(window=[2, 4]), {"opt.param_groups.window digest"}),
        (lambda model, opt: opt.param_groups[0].update(window=[2.0, 3], initial_lr=1, fused=None), set()),
        (lambda model, opt: opt.state[model[0].bias].update(seen=1), {"opt.seen digest"}),
        (lambda model, opt: opt.state[model[0].bias]["last"][0].add_(1), {"opt.last digest", "opt.last whole"}),
    ],
)
def test_each_loss_shows_in_its_own_fingerprint(tmp_path, spoil, shown):
    def optimize(model):
        opt = Counting(model.parameters())
        model[0].bias.grad = torch.ones(3)
        opt.zero_grad = lambda: torch.optim.Optimizer.zero_grad(opt, set_to_none=False)
        return opt

    _, update, restarted = seam_of(tmp_path, optimize=optimize, spoil=spoil)
    assert differing(update, restarted) == shown


def test_whole_sees_a_number_that_the_samples_miss(tmp_path):
    wide = lambda: nn.Linear(4, 40_000)  # noqa: E731
    _, update, restarted = seam_of(tmp_path, wide, spoil=lambda model, opt: model.weight.data[9, 1].add_(1))
    assert differing(update, restarted) == {"model whole"}


def test_parameters_that_no_optimizer_has_are_followed_too(tmp_path):
    head = lambda model: torch.optim.Adam(model[2].parameters())  # noqa: E731
    _, update, restarted = seam_of(tmp_path, optimize=head, spoil=lambda model, opt: model[0].bias.data.add_(1))
    assert differing(update, restarted) == {"model.frozen digest", "model.frozen whole"}


class Heads(nn.Module):
    def __init__(self, order):
        super().__init__()
        self.by_key = nn.ModuleDict({name: nn.Linear(4, 1) for name in order})
        for name in order:
            self.add_module(name, nn.Linear(4, 1))

    def forward(self, x):
        return sum((self.by_key[name](x) + getattr(self, name)(x)) * ord(name) for name in "abc")


def test_moments_on_other_parameters_differ_and_the_weights_do_not(tmp_path):
    _, update, restarted = seam_of(tmp_path, lambda: Heads("abc"), rebuild=lambda: Heads("cab"))
    assert {each.split()[0] for each in differing(update, restarted)} == {"opt.exp_avg", "opt.exp_avg_sq"}


def test_an_optimizer_that_is_loaded_by_name_may_have_any_order(tmp_path):
    by_name = lambda model: torch.optim.Adam([each for _, each in sorted(model.named_parameters())])  # noqa: E731
    _, update, restarted = seam_of(tmp_path, lambda: Heads("abc"), by_name, rebuild=lambda: Heads("cab"))
    assert differing(update, restarted) == set()


class Usual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Linear(4, 4)
        self.blocks = nn.Sequential(*(nn.Linear(4, 4) for _ in range(11)))
        self.gru = nn.GRU(4, 2)

    def forward(self, x):
        return self.gru(self.blocks(self.stem(x)))[0]


def test_the_usual_program_keeps_the_digests_that_stored_replays_hold():
    def program():
        model = Usual()
        opt = adam(model)
        train(model, opt, [0])

    torch.manual_seed(0)
    values = torch.cat([each.detach().double().reshape(-1) for each in Usual().parameters()])
    got = named(updates_of(program)[0])
    assert got["model"]["digest"] == f"{zlib.crc32(values.numpy().tobytes()):08x}"
    assert got["opt.lr"]["digest"] == f"{zlib.crc32(b'0.1'):08x}"


def test_rates_tell_groups_apart_and_a_cycled_momentum_is_of_the_schedule():
    def program(*rates):
        model = small()
        opt = torch.optim.SGD([{"params": each.parameters()} for each in model], 0.1, 0.9)
        torch.optim.lr_scheduler.OneCycleLR(opt, list(rates), total_steps=9)
        train(model, opt, [0])

    one, other = (named(updates_of(lambda r=r: program(*r))[0]) for r in [(25, 50, 75), (75, 50, 25)])
    assert "opt.lr whole" in differing(one, other)
    assert one["opt.param_groups.momentum"]["part"] == "schedule"
    assert one["opt.param_groups.weight_decay"]["part"] == "optimizer"


class OwnFormat(torch.optim.SGD):
    def state_dict(self):
        return {}


@pytest.mark.parametrize(
    "ask, is_whole",
    [
        (lambda model, opt: opt.state_dict(), True),
        (lambda model, opt: model.state_dict(), False),
        (lambda model, opt: [model.state_dict(), opt.state_dict(), opt.state_dict()], True),
    ],
)
def test_a_save_has_the_next_update_followed_however_late(ask, is_whole):
    def program():
        journal.MOST_FOLLOWED = 2
        model = small()
        opt = OwnFormat(model.parameters(), 0.1, 0.9)
        ask(model, opt)
        train(model, opt, range(1, 7), lambda step: step == 4 and ask(model, opt))

    events = events_of(program, in_full=1)[1:]
    assert [(event["type"][0], event["step"]) for event in events] == [*zip("uuuusuu", [1, 2, 3, 4, 4, 5, 6])]
    assert [len(event["batches"]) for event in events if event["type"] == "update"] == [1, 1, 0, 0, 1, 0]
    assert events[3]["values"] == events[6]["values"] == []
    assert {value["part"] for value in events[4]["values"]} == {"weights", "optimizer"}
    assert {value["part"] for value in events[5]["values"]} == {*SEAM, "random", "other"}
    assert ("whole" in named(events[5])["opt.momentum_buffer"]) == is_whole


def test_an_average_taken_at_each_step_is_no_save_and_hides_none():
    def program():
        model = small()
        opt = adam(model)
        train(model, opt, range(1, 30), lambda step: [model.state_dict(), step == 20 and opt.state_dict()])

    assert [event["step"] for event in events_of(program) if event["type"] == "saving"] == [1, 2, 3, 20]


def test_a_save_from_another_thread_reads_nothing_and_still_has_the_next_update_followed():
    def program():
        model = small()
        opt = adam(model)
        saver = threading.Thread(target=opt.state_dict)
        train(model, opt, range(4), lambda step: step == 1 and [saver.start(), saver.join()])

    events = events_of(program, in_full=1)[1:]
    assert ["opt.exp_avg" in named(event) for event in events] == [False, False, True, False]


def test_the_step_that_a_distributed_checkpoint_makes_is_no_update():
    def program():
        model = small()
        opt = torch.optim.SGD(model.parameters(), 0.1)
        model(batch(0))
        dcp.get_state_dict(model, opt)
        train(model, opt, range(2), lambda step: [opt.zero_grad(), dcp.get_state_dict(model, opt)])

    assert [event["type"] for event in events_of(program)[1:]] == ["update", "saving"] * 2


def test_an_evaluation_is_noted_at_the_next_update():
    def program():
        model = small()
        train(model, adam(model), range(3), torch.no_grad()(lambda step: step == 0 and model(batch(9))))

    assert [update.get("hasEvaluated") for update in updates_of(program)] == [None, True, None]


@pytest.mark.parametrize("fused", [False, True])
def test_a_step_that_the_scaler_skips_is_an_update(fused):
    def program():
        model, scaler = small(), torch.amp.GradScaler("cpu", 4.0)
        opt = torch.optim.Adam(model.parameters(), fused=fused)
        for step, factor in enumerate([torch.inf, 1, 1]):
            opt.zero_grad()
            scaler.scale(model(batch(step)).sum() * factor).backward()
            scaler.step(opt)
            scaler.update()

    updates = updates_of(program)
    scales = [named(update)["scaler.scale"] for update in updates]
    assert [len(update["batches"]) for update in updates] == [1, 1, 1]
    assert [(each["size"], each["role"]) for each in scales] == [(4, "scaler"), (2, "scaler"), (2, "scaler")]


def test_a_step_for_each_group_is_one_update_that_has_all_groups():
    def program():
        model = small()
        opt = torch.optim.Adam([{"params": each.parameters()} for each in model])
        groups = opt.param_groups
        for step in range(3):
            model(batch(step)).sum().backward()
            for group in groups:
                opt.param_groups = [group]
                opt.step()
            opt.param_groups = groups

    updates = updates_of(program)
    assert [len(update["batches"]) for update in updates] == [1, 1, 1]
    assert named(updates[1])["opt.exp_avg"]["count"] == 6


def test_a_step_inside_a_step_is_one_update():
    class Wrapper(torch.optim.Adam):
        def step(self):
            super().step()

    def program():
        model = small()
        adam(model)
        train(model, Wrapper(model.parameters()), range(2))

    assert len(updates_of(program)) == 2


def test_each_step_on_bare_tensors_is_an_update():
    def program():
        pair = [torch.ones(2, requires_grad=True) for _ in range(2)]
        opt = torch.optim.SGD(pair, 0.1)
        for step in range(4):
            opt.zero_grad()
            pair[step % 2].sum().backward()
            opt.step()

    assert len(updates_of(program)) == 4


def test_two_optimizers_make_two_updates_and_are_known_by_what_they_train():
    def program():
        model = small()
        both = [adam(model[0]), adam(model[2])]
        for step in range(2):
            model(batch(step)).sum().backward()
            both[0].step()
            both[1].step()

    updates = updates_of(program)
    assert len(updates) == 4
    assert {"Adam(model.0.weight).exp_avg", "Adam(model.2.weight).exp_avg"} < named(updates[2]).keys()


def test_an_optimizer_made_in_mid_run_has_the_name_that_a_restart_gives_it():
    def program():
        model = small()
        for _ in range(2):
            opt = adam(model)
            train(model, opt, range(2))

    assert "opt.exp_avg" in named(updates_of(program)[-1])


def test_nothing_is_read_while_a_cuda_graph_is_captured():
    def program():
        model = small()
        opt = torch.optim.SGD(model.parameters(), 0.1)
        train(model, opt, [0])
        with (
            mock.patch.object(torch.cuda, "is_initialized", return_value=True),
            mock.patch.object(torch.cuda, "is_current_stream_capturing", return_value=True),
            mock.patch.object(prints.TensorPrints, "sample") as read,
        ):
            train(model, opt, [1, 2])
        assert not read.called

    *_, update, last = events_of(program, may_fail=True)
    assert update["step"] == 1 and "captures a CUDA graph" in last["failure"]


def test_the_probe_changes_no_number(tmp_path):
    def program():
        model = nn.Sequential(small(), nn.Dropout())
        opt = adam(model)
        train(model, opt, range(4), lambda step: copy.deepcopy([model.state_dict(), opt.state_dict()]))
        return model[0][0].weight.tolist()

    torch.set_num_threads(1)
    torch.manual_seed(0)
    alone = program()
    events_of(lambda: torch.save(program(), tmp_path / "probed"))
    assert torch.load(tmp_path / "probed") == alone


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.to(torch.float8_e4m3fn),
        lambda x: x.bfloat16(),
        lambda x: torch.complex(x, x).conj(),
        lambda x: x.to_sparse(),
        lambda x: x[0, 0].to_sparse_csr(),
        lambda x: x.contiguous(memory_format=torch.channels_last),
        lambda x: x.to(torch.uint8).view(torch.float4_e2m1fn_x2),
        lambda x: torch.quantize_per_tensor(x, 0.5, 0, torch.qint8),
        lambda x: x.flatten()[0].expand(3, 3),
    ],
)
def test_any_kind_of_tensor_has_a_fingerprint_that_follows_its_numbers(convert):
    taker, values = prints.TensorPrints(torch, True), torch.arange(1.0, 25).reshape(1, 2, 3, 4)
    one, same, other = (taker.of("weights", "w", [convert(x)], True) for x in (values, values.clone(), values * 2))
    assert one == same and one["digest"] != other["digest"] and one["whole"] != other["whole"]


def test_a_fingerprint_depends_on_neither_the_strides_nor_autocast():
    taker, values = prints.TensorPrints(torch, False), torch.randn(3, 20, 30, 40).half()
    inside_another = torch.cat([values, values])[3:]
    forms = [values, values.contiguous(memory_format=torch.channels_last), inside_another, nn.Parameter(values)]
    wanted = taker.of("weights", "w", [values.double(), values.double()])
    with torch.autocast("cpu", torch.bfloat16):
        assert [taker.of("weights", "w", [each, values]) for each in forms] == [wanted] * 4
    (of_a_copy,) = taker.sample(forms[1:2])
    assert of_a_copy.untyped_storage().nbytes() == 2 * len(of_a_copy) < values.numel()


def test_tensors_that_hold_no_numbers_are_passed_over():
    freed = torch.ones(9)
    freed.untyped_storage().resize_(0)
    empty = [torch.ones(3, device="meta"), nn.UninitializedParameter(), freed, torch.ones(0)]
    taker = prints.TensorPrints(torch, True)
    assert taker.of("weights", "w", empty, True)["whole"] == taker.of("weights", "w", [], True)["whole"]
    assert taker.layout(empty, []) != taker.layout([], [])


def test_a_sharded_model_under_a_process_group(tmp_path):
    def program():
        from torch.distributed.fsdp import fully_shard

        torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
        model = fully_shard(nn.Linear(4, 3))
        opt = adam(model)
        train(model, opt, range(2), lambda step: dcp.get_state_dict(model, opt))

    _, _, saving, update, _ = events_of(program)
    assert named(saving)["model"]["size"] > 0 and differing(named(saving), named(update)) == set()


def test_under_ddp_every_rank_has_the_first_ones_buffers_as_it_will_after_a_load(tmp_path):
    def program():
        child = os.fork()
        torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=int(not child), world_size=2)
        model = nn.parallel.DistributedDataParallel(small())
        train(model, adam(model), range(0, 2) if child else range(5, 7))
        torch.distributed.barrier()
        assert not child or os.waitpid(child, 0)[1] == 0

    one, other = (named(update)["model.buffers"] for update in updates_of(program) if update["step"] == 2)
    assert one == other


def test_a_compiled_step_is_followed():
    def program():
        model = small()
        opt = adam(model)
        opt.step = torch.compile(opt.step, backend="eager")
        train(torch.compile(model, backend="eager"), opt, range(3), lambda step: step == 1 and opt.state_dict())

    assert [event["type"] for event in events_of(program)[1:]] == ["update", "update", "saving", "update"]


def test_listeners_hear_of_an_update_before_its_line_is_written_and_its_weights_change():
    def program():
        model, heard = small(), []
        first = model[0].weight.clone()

        def listen(update):
            with open(os.environ["SPOTCHECK_PROBE_FILE"]) as file:
                heard.append((update, file.read().count('"update"'), torch.equal(model[0].weight, first)))

        spotcheck_probe.before_update.append(listen)
        train(model, adam(model), range(2))
        assert heard == [(1, 0, True), (2, 1, False)]

    assert len(updates_of(program)) == 2
