"""`torch.compile(backend="topos")` behaves as eager mode does."""

import copy
import gc
import subprocess
import sys
import weakref
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

from topos._src.torch import programs


def strictly(f, **options):
    return torch.compile(f, backend="topos", options={"strict": True}, **options)


def leniently(f, **options):
    return torch.compile(f, backend="topos", **options)


def normal(*shape, grad=True):
    return torch.randn(shape, dtype=torch.float64, requires_grad=grad)


def agree(scenario, compile=strictly, **tolerances):
    """Runs `scenario(prepare)` in eager mode and compiled, from one seed, and compares results."""
    results = []
    for prepare in (lambda f, **_: f, compile):
        torch.manual_seed(0)
        results.append(scenario(prepare))
    wanted, found = results
    assert_close(found, wanted, **tolerances)
    flags = [[getattr(x, "requires_grad", None) for x in tree_leaves(side)] for side in results]
    assert flags[0] == flags[1]
    return found


def agree_on(f, *shapes, compile=strictly):
    """Compares the results of `f`, and the gradients of a weighted sum of them."""

    def scenario(prepare):
        inputs = [normal(*shape) for shape in shapes]
        results = tree_leaves(prepare(f)(*inputs))
        sum((y * torch.randn_like(y)).sum() for y in results if y.requires_grad).backward()
        return results, [x.grad for x in inputs]

    return agree(scenario, compile)


def lines_of(caplog):
    return [record.getMessage() for record in caplog.records if record.name == "topos"]


def make_network():
    layers = [nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(inplace=True)]
    layers += [nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(0.3), nn.Linear(36, 5)]
    return nn.Sequential(*layers).double()


@pytest.fixture
def compilations(monkeypatch):
    made, compile_program = [], programs.Compiler._compile
    monkeypatch.setattr(
        programs.Compiler, "_compile", lambda *x: made.append(1) or compile_program(*x)
    )
    return made


def run_python(source):
    return subprocess.run(
        [sys.executable, "-c", source], capture_output=True, text=True, check=True
    )


def test_the_back_end_is_found_with_no_import():
    done = run_python(
        "import sys, torch\n"
        "print(torch.compile(lambda x: x * 2, backend='topos')(torch.ones(1)).item())\n"
        "print('topos' in sys.modules, 'jax' in sys.modules)"
    )
    assert done.stdout.split() == ["2.0", "True", "False"]


def test_importing_topos_imports_no_framework():
    done = run_python("import sys, topos; print(sys.modules.keys() & {'torch', 'jax'})")
    assert done.stdout.strip() == "set()"


def test_training_follows_eager_mode_with_its_dropout_and_its_buffers():
    def scenario(prepare):
        model, x = make_network(), normal(4, 3, 6, 6, grad=False)
        optimizer, run, losses = torch.optim.SGD(model.parameters(), 0.1), prepare(model), []
        for _ in range(3):
            optimizer.zero_grad()
            losses.append(run(x).square().mean())
            losses[-1].backward()
            optimizer.step()
        with torch.no_grad():
            return losses, model.eval() and run(x), model.state_dict(), torch.rand(2)

    agree(scenario)


def test_two_calls_may_come_before_one_backward():
    def scenario(prepare):
        model = make_network()
        run = prepare(model)
        (run(normal(4, 3, 6, 6)) * run(normal(4, 3, 6, 6))).sum().backward()
        return [p.grad for p in model.parameters()], model.state_dict()

    agree(scenario)


@pytest.mark.parametrize(
    "options", [{}, {"is_causal": True}, {"attn_mask": torch.ones(5, 7).tril() > 0}]
)
@pytest.mark.parametrize("heads", [4, 2])
def test_attention_drops_the_weights_that_eager_mode_drops(options, heads):
    def attend(q, k, v):
        return F.scaled_dot_product_attention(
            q, k, v, dropout_p=0.4, enable_gqa=heads < 4, **options
        )

    agree_on(attend, (2, 4, 5, 8), (2, heads, 7, 8), (2, heads, 7, 8))


def test_fused_dropout_follows_the_seed_and_has_one_mask_in_both_sweeps():
    def f(x):
        q = torch.zeros(1, 1, 100, 4, dtype=x.dtype)
        return F.dropout(x, 0.25), F.scaled_dot_product_attention(
            q, q, x[None, None], dropout_p=0.25
        )

    run, found = leniently(f, options={"strict": True, "fuse_dropout": True}), []
    for seed in (0, 1, 0):
        torch.manual_seed(seed)
        x = torch.ones(100, 100, requires_grad=True)
        dropped, attended = run(x)
        assert_close(torch.autograd.grad(dropped.sum(), x, retain_graph=True)[0], dropped)
        assert_close(torch.autograd.grad(attended.sum(), x)[0].sum(), attended.sum())
        assert abs((dropped == 0).float().mean() - 0.25) < 0.02
        assert abs(attended.mean() - 1) < 0.03 < attended.std()
        found.append(dropped)
    assert torch.equal(found[0], found[2]) and not torch.equal(found[0], found[1])


def test_draws_come_in_eager_modes_order():
    def f(x):
        torch.zeros(20, 3)[:, 1].normal_()
        y = F.dropout(x.T.sin(), 0.5) + torch.randn_like(x.T)
        return y * torch.bernoulli(y.detach().sigmoid()) + torch.randint(5, (3,))

    agree_on(f, (3, 4))


def test_derivatives_of_higher_order():
    def scenario(prepare):
        model, x = make_network(), normal(4, 3, 6, 6)
        # PyTorch's own third derivative of a batch norm in training is wrong.
        model[1], model[2] = model[1].eval(), nn.Tanh()
        (first,) = torch.autograd.grad(prepare(model)(x).square().sum(), x, create_graph=True)
        (second,) = torch.autograd.grad(first.square().sum(), x, create_graph=True)
        second.sin().sum().backward()
        return first, second, x.grad, [p.grad for p in model.parameters()]

    agree(scenario)


def test_pytorchs_own_checks_of_gradients_pass():
    f = strictly(lambda a, b: (F.softplus(a @ b).cumsum(0), a.sum(1)))
    assert torch.autograd.gradcheck(f, (normal(2, 3), normal(3, 2)))
    assert torch.autograd.gradgradcheck(f, (normal(2, 3), normal(3, 2)))


def test_backward_runs_again_only_if_the_graph_is_retained():
    x = normal(3)
    y = strictly(lambda x: x.exp().sin().sum())(x)
    y.backward(retain_graph=True)
    y.backward()
    assert_close(x.grad, 2 * x.exp().cos() * x.exp())
    with pytest.raises(RuntimeError, match="second time"):
        y.backward()


def test_an_output_without_a_gradient_takes_no_part():
    def scenario(prepare):
        f, found = prepare(lambda a, b: (a.sin() * b, (a - a).sqrt() + a, b.exp())), []
        for used in (0, 2, 0):
            a, b = normal(3), normal(3)
            f(a, b)[used].sum().backward()
            found.append((a.grad, b.grad))
        return found

    assert agree(scenario)[1][0] is None


def test_an_output_that_later_ops_use_gets_their_gradient():
    def f(x, w):
        hidden = (x @ w).tanh().view(-1)
        return hidden, hidden.square().sum()

    def scenario(prepare):
        x, w, seen = normal(2, 3), normal(3, 3), []
        hidden, loss = prepare(f)(x, w)
        hidden.register_hook(lambda slope: seen.append(slope) or 3 * slope)
        return torch.autograd.grad(loss, (hidden, x, w)), seen

    agree(scenario)


def test_hooks_of_modules_and_tensors_run():
    def scenario(prepare):
        model, seen = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 1)).double(), []
        model[0].register_forward_hook(lambda module, x, y: y * 2)
        model[1].register_full_backward_hook(lambda module, x, y: seen.append(y[0]))
        model[2].weight.register_hook(lambda slope: slope.clamp(-0.1, 0.1))
        prepare(model)(normal(2, 3)).sum().backward()
        return seen, [p.grad for p in model.parameters()]

    agree(scenario)


def without_gradients(x, w):
    with torch.no_grad():
        scale, row = (x * w).exp(), w[0]
    return x * scale * row + w.detach() * x, scale


def changed_unseen(x, w):
    y = x * w
    y.detach().mul_(3)
    with torch.no_grad():
        y[0].clamp_(-0.5, 0.5)
    return y.sin()


def filled_in_place(x, w):
    y = torch.zeros_like(x)
    y[0] = w[1]
    y[:, 1:] += x[:, :-1].sin()
    y.view(-1)[::2].mul_(2)
    return y, y.T


def with_gradients_inside(x, w):
    return torch.func.grad(lambda x: F.gelu(x @ w.T).softmax(0).square().sum())(x)


def with_gradients_of_norms(x, w):
    def normalize(x, w):
        y = F.batch_norm(
            F.layer_norm(x.repeat(2, 1).cumsum(0), (3,), w[0]), None, None, w[1], training=True
        )
        return F.batch_norm(y.sin(), w[0].detach(), w[1].detach().exp(), w[1]).sin().sum()

    return torch.func.grad(normalize, (0, 1))(x, w)


def with_gradients_of_resizes(x, w):
    def resize(x):
        y = F.pad(x[None, None], (1, 2, 0, 1), "replicate")
        return sum(
            F.interpolate(y, (4, 9), mode=mode).sin().sum()
            for mode in ("nearest", "bilinear", "bicubic")
        )

    return torch.func.grad(resize)(x * w)


def checkpointed(x, w):
    return (
        checkpoint(lambda x: F.dropout((x * w).sin(), 0.5).exp(), x.cos(), use_reentrant=False) + x
    )


@pytest.mark.parametrize(
    "f",
    [
        without_gradients,
        changed_unseen,
        filled_in_place,
        with_gradients_inside,
        with_gradients_of_norms,
        with_gradients_of_resizes,
        checkpointed,
    ],
)
def test_gradients_flow_as_in_eager_mode(f):
    agree_on(f, (2, 3), (2, 3))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_gradients_may_be_off(mode):
    def scenario(prepare):
        model, x = make_network().eval(), normal(2, 3, 6, 6)
        with mode():
            return prepare(model)(x * 2), torch.is_grad_enabled()

    agree(scenario)


def test_inputs_are_updated_and_outputs_alias_them():
    def f(x, counts, w):
        x[0].mul_(w)
        counts += 1
        return x.T, counts, (y := x.exp()), y[1], w.expand(2, 3)

    def scenario(prepare):
        leaf, counts, w = normal(2, 3), torch.zeros(2), normal(3)
        x = leaf * 1
        results = prepare(f)(x, counts, w)
        (x.sin().sum() + results[2].sum()).backward()
        starts = [y.untyped_storage().data_ptr() for y in (x, counts, w, *results)]
        layouts = [(y.stride(), y.storage_offset()) for y in results]
        return x, counts, results, leaf.grad, w.grad, list(map(starts.index, starts)), layouts

    agree(scenario)


def test_a_changed_input_gets_the_gradient_of_what_follows():
    def scenario(prepare):
        leaf = normal(2, 3)
        x = leaf * 2
        return torch.autograd.grad(prepare(lambda x: x.relu_().sin().sum())(x), (x, leaf))

    agree(scenario)


def test_views_of_a_changed_product_alias_it():
    y, row = strictly(lambda x, w: (y := (x @ w).relu_(), y[0]))(normal(2, 2, 3), normal(3, 3))
    assert row._base is y


def test_a_number_is_read_before_its_tensor_changes():
    count = torch.tensor(5)
    assert leniently(lambda x: (x.item(), x.add_(1)), fullgraph=True)(count)[0] == 5


def test_a_change_of_data_makes_no_new_version():
    x = normal(3)
    y = x.sin().sum()
    strictly(lambda x: x.data.mul_(2))(x)
    y.backward()
    assert_close(x.grad, x.cos())


def test_an_embedding_may_renormalize_itself():
    def scenario(prepare):
        table = nn.Embedding(5, 4, max_norm=1.0).double()
        prepare(table)(torch.tensor([1, 3])).sin().sum().backward()
        return table.weight, table.weight.grad

    agree(scenario, leniently)


def test_seeds_may_be_zero_sparse_or_batched():
    def scenario(prepare):
        f, x = prepare(lambda x: (x @ x).sin()), normal(3, 3)
        (slope,) = torch.autograd.grad(f(x).abs().sum(), x, create_graph=True)
        rows = F.embedding(torch.tensor([2]), prepare(lambda x: x * 2)(x), sparse=True)
        (slope.square().sum() + rows.sum()).backward()
        hessian = torch.autograd.functional.hessian(lambda x: f(x).sum(), x, vectorize=True)
        return x.grad, torch.autograd.functional.jacobian(f, x, vectorize=True), hessian

    agree(scenario)


def test_a_checkpoint_around_it_may_leave_an_output_unused():
    def scenario(prepare):
        f, x = prepare(lambda x: ((x @ x).sin(), (x * 2).cos() @ x)), normal(3, 3)
        y = checkpoint(f, checkpoint(f, x, use_reentrant=False)[0], use_reentrant=False)[0]
        return torch.autograd.grad(y.sum(), x)

    agree(scenario)


@pytest.mark.parametrize("make_norm", [nn.LayerNorm, nn.BatchNorm1d])
def test_a_norm_may_be_checkpointed(make_norm):
    def scenario(prepare):
        norm, x = make_norm(3).double(), normal(4, 3)
        y = prepare(lambda x: checkpoint(norm, x, use_reentrant=False).sin(), dynamic=True)(x)
        return copy.deepcopy(norm.state_dict()), torch.autograd.grad(y.sum(), x)

    agree(scenario)


@pytest.mark.parametrize("norm_first", [False, True])
def test_pytorchs_own_transformer_runs_in_inference(norm_first):
    def scenario(prepare):
        layer = (
            nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, norm_first=norm_first)
            .double()
            .eval()
        )
        x, padding = normal(2, 3, 8), torch.tensor([[False, False, True], [False] * 3])
        with torch.no_grad():
            return prepare(
                lambda x: (
                    layer(x),
                    layer(x, src_key_padding_mask=padding),
                    layer.self_attn(x, x, x),
                )
            )(x)

    agree(scenario)


def test_a_long_running_sum_does_not_drift():
    agree(lambda prepare: prepare(lambda x: x.cumsum(0))(torch.full((100_000,), 0.1)))


def test_a_failed_capture_leaves_autocast_as_it_was():
    def f(x):
        with torch.autocast("cpu"):
            return F.rrelu(x, training=True)

    leniently(f)(torch.ones(2))
    assert (torch.autocast_increment_nesting(), torch.autocast_decrement_nesting()) == (1, 0)


def test_a_custom_function_has_its_second_derivative():
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(context, slope):
            return 3 * context.saved_tensors[0] ** 2 * slope

    def scenario(prepare):
        x = normal(3)
        y = prepare(lambda x: Cube.apply(x.sin()).exp())(x)
        return torch.autograd.grad(torch.autograd.grad(y.sum(), x, create_graph=True)[0].sum(), x)

    agree(scenario, leniently)


def test_an_optimizers_step_compiles():
    def scenario(prepare):
        model = nn.Linear(3, 2).double()
        optimizer = torch.optim.AdamW(model.parameters(), 0.1)
        # Dynamo has the optimizer compute its corrections in float32, whatever the back end.
        step = (
            prepare(optimizer.step)
            if prepare is strictly
            else torch.compile(optimizer.step, backend="eager")
        )
        for _ in range(3):
            model(normal(4, 3)).square().sum().backward()
            step()
        return model.state_dict()

    agree(scenario)


def test_overlapping_inputs_that_change_are_left_to_pytorch(caplog):
    def scenario(prepare):
        x, f = normal(4, grad=False), prepare(lambda a, b: a.add_(1) * b)
        return f(x[:2], x[2:]), f(x[:2], x[1:3]), x

    agree(scenario, leniently)
    assert lines_of(caplog) == [
        "topos: a whole graph runs in PyTorch, since it changes an input that another one overlaps"
    ]


def test_only_an_input_that_the_gradient_reads_must_stay_as_it_was():
    f = strictly(lambda x, a, b: x * a + b)
    x, a, b = normal(3), normal(3, grad=False), normal(3, grad=False)
    y = f(x, a, b).mul_(2)
    b.zero_()
    y.sum().backward()
    assert_close(x.grad, 2 * a)
    y = f(x, a, b)
    a.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_tied_weights_add_up_their_gradients():
    def scenario(prepare):
        model = nn.Sequential(nn.Embedding(7, 4, padding_idx=2), nn.Linear(4, 7)).double()
        model[1].weight, tokens = model[0].weight, torch.tensor([1, 2, 1, 6])
        F.cross_entropy(prepare(model)(tokens), tokens).backward()
        return model[0].weight.grad

    agree(scenario)


def test_layouts_are_those_of_eager_mode():
    def scenario(prepare):
        model = nn.Conv2d(3, 4, 3).double().to(memory_format=torch.channels_last)
        x = normal(2, 5, 5, 3).permute(0, 3, 1, 2)
        y = prepare(lambda x, a, b: model(x) * a + b)(
            x, normal(3, 2)[:, :1].expand(3, 3), normal(6)[::2]
        )
        y.sum().backward()
        return y, y.stride(), model.weight.grad, model.weight.grad.stride()

    agree(scenario)


def test_autocast_gives_its_types():
    def scenario(prepare):
        model, x = make_network().float(), torch.randn(4, 3, 6, 6)
        with torch.autocast("cpu"):
            y = prepare(lambda x: (y := model(x), F.cross_entropy(y, torch.arange(4))))(x)
        y[1].backward()
        return y, model[-1].weight.grad

    agree(scenario, rtol=0.03, atol=0.03)


@pytest.mark.parametrize("dynamic", [None, True])
def test_shapes_may_change(dynamic):
    def scenario(prepare):
        layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).double()
        run, found = prepare(layer, dynamic=dynamic), []
        for shape in ((2, 3), (4, 3), (3, 5), (4, 3), (1, 1)):
            x = normal(*shape, 8)
            found.append((y := run(x), torch.autograd.grad(y.square().sum(), x)))
        return found

    agree(scenario)


def test_a_rare_shape_among_many_is_not_compiled(compilations, caplog):
    f = leniently(lambda x: x.sin().sum(), dynamic=True)
    for size in [*range(2, 20), 19, 19]:
        assert_close(f(torch.ones(size)), size * torch.ones(()).sin())
    assert len(compilations) == 8
    assert len(lines_of(caplog)) == 1
    f(torch.ones(19))
    assert len(compilations) == 9


def test_a_float_that_changes_is_not_compiled_in(compilations):
    def scenario(prepare):
        x, f = normal(3), prepare(lambda x, heat: (x / (heat + 1)).softmax(0)[0])
        return [torch.autograd.grad(f(x, 0.1 * step), x) for step in range(20)]

    agree(scenario)
    assert len(compilations) <= 6


def test_tensors_may_be_empty():
    agree_on(lambda a, b: (torch.cat([a, b]).sin(), a.exp(), a.sum(0) + b[0]), (0, 3), (2, 3))


@torch.library.custom_op("topos_test::halve", mutates_args=())
def halve(x: torch.Tensor) -> torch.Tensor:
    return x / 2


halve.register_fake(torch.empty_like)
halve.register_autograd(lambda context, slope: 7 * slope)


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.view_as(x)

    @staticmethod
    def backward(context, slope):
        return -slope


LACKING = {
    "aten.special_i0e.default": torch.special.i0e,
    "aten.cummax.default": lambda x: x.cummax(0).values,
    "topos_test.halve.default": halve,
    "autograd_function_apply": Reverse.apply,
}


@pytest.mark.parametrize("name", LACKING)
def test_what_topos_lacks_runs_in_pytorch_with_one_line(name, caplog, compilations):
    def f(x):
        return LACKING[name](LACKING[name](x.sin()).cos() * x).exp()

    agree_on(f, (4,), compile=leniently)
    assert lines_of(caplog) == [f"topos: {name} runs in PyTorch, since Topos lacks it"]
    assert len(compilations) == 6
    torch.compiler.reset()
    with pytest.raises(NotImplementedError, match=name):
        strictly(f)(normal(4))


def test_a_shape_may_depend_on_the_data(caplog):
    agree_on(
        lambda x: x.sin()[x > 0].exp().sum() * x,
        (9,),
        compile=lambda f: leniently(f, fullgraph=True),
    )
    assert any("depends on the data" in line for line in lines_of(caplog))


def test_forward_mode_is_left_to_pytorch():
    def scenario(prepare):
        f, x = prepare(torch.sin), normal(3, grad=False)
        f(x)
        with torch.autograd.forward_ad.dual_level():
            return tuple(
                torch.autograd.forward_ad.unpack_dual(f(torch.autograd.forward_ad.make_dual(x, x)))
            )

    agree(scenario, leniently)


def test_an_index_out_of_range_names_its_line():
    f = strictly(lambda table, rows: F.embedding(rows, table))
    with pytest.raises(RuntimeError, match=rf"{Path(__file__).name}:\d+.*7"):
        f(normal(3, 2), torch.tensor([7]))


def test_an_unknown_option_is_refused():
    with pytest.raises(Exception, match="not 'strikt'"):
        torch.compile(torch.sin, backend="topos", options={"strikt": True})(normal(1))


def test_a_step_starts_no_thread_beside_pytorchs():
    done = run_python(
        "import os, torch\n"
        "torch.set_num_threads(2)\n"
        "x = torch.ones(512, 512, requires_grad=True)\n"
        "(x @ x).exp().sum().backward()\n"
        "f = torch.compile(lambda x: (x @ x).sin().sum(), backend='topos')\n"
        "import threading, time, topos\n"
        "count = lambda: len(os.listdir('/proc/self/task')) - threading.active_count()\n"
        "before = count()\n"
        "f(x).backward()\n"
        "time.sleep(0.5)\n"
        "print(count() - before)"
    )
    assert done.stdout.strip() == "0"


def test_backward_lets_go_of_the_inputs():
    x, shift = normal(3), normal(3, grad=False)
    loss = strictly(lambda x, shift: (x.sin() + shift).sum())(x, shift)
    loss.backward()
    watched = weakref.ref(shift)
    del shift
    gc.collect()
    assert watched() is None
