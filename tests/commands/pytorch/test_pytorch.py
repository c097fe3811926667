"""The models against real PyTorch, which computes in float64 wherever it is the reference."""

import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed; run ci/setup-pytorch")
safetensors = pytest.importorskip("safetensors.torch")
# These two are ours, so a failure to import them is no reason to skip.
sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "bench" / "pytorch"))
import torch_data  # noqa: E402
import torch_models  # noqa: E402

torch.set_num_threads(1)
SHAPES = {
    "mlp": (3, 9, 11),
    "lenet": (3, 23, 28),
    "resnet20": (3, 21, 30),
    "resnet18": (3, 45, 64),
    "resnet50": (1, 64, 45),
}


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(1)


def probe(lockstep, name, weights, images, labels, classes=10):
    """Runs our network. `weights` is a state dict or a file."""
    path = lockstep.folder / "weights.safetensors"
    if isinstance(weights, dict):
        safetensors.save_file(weights, path)
    else:
        path.symlink_to(weights)
    safetensors.save_file({"images": images, "labels": labels}, lockstep.folder / "batch.safetensors")
    lockstep(name, classes, ".", program=lockstep.build / "tests/commands/pytorch/network_probe")
    return written(lockstep, "seen")


def written(lockstep, name):
    return safetensors.load_file(lockstep.folder / f"{name}.safetensors")


def error(ours, reference):
    return float((ours.double() - reference).norm() / reference.norm())


def with_used_batch_norm(name):
    """A model whose BatchNorm no longer holds ones and zeros, and whose statistics follow the last batch."""
    model = torch_models.build(name, SHAPES[name])
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(module.weight, 0.2, 0.6)
            torch.nn.init.normal_(module.bias, std=0.2)
            module.momentum = 1
    with torch.no_grad():
        model(random_batch(name)[0])
    return model


def random_batch(name):
    return torch.rand(5, *SHAPES[name]), torch.randint(10, (5,))


@pytest.mark.parametrize("name", SHAPES)
def test_logits_loss_gradients_and_statistics_agree(lockstep, name):
    model = with_used_batch_norm(name)
    images, labels = random_batch(name)
    ours = probe(lockstep, name, model.state_dict(), images, labels)

    assert error(ours["logits"], model.double().eval()(images.double()).detach()) < 1e-4
    loss = torch.nn.functional.cross_entropy(model.train()(images.double()), labels, reduction="sum")
    loss.backward()
    assert float(ours["loss_sum"]) == pytest.approx(loss.item(), rel=1e-5)
    # In float32 a few of a ResNet's ReLUs fall on the other side of zero: PyTorch's own resnet50 is 2% off.
    tolerance = {"mlp": 1e-5, "lenet": 1e-4, "resnet50": 6e-2}.get(name, 2e-2)
    for key, parameter in model.named_parameters():
        assert error(ours[key], parameter.grad) < tolerance, key
    for key, statistic in model.named_buffers():
        assert key.endswith("num_batches_tracked") or error(ours[key], statistic) < 1e-4, key


@pytest.mark.parametrize("name", SHAPES)
def test_our_files_load_strictly_and_start_like_pytorch(lockstep, name):
    original = with_used_batch_norm(name).state_dict()
    probe(lockstep, name, original, *random_batch(name))
    model = torch_models.build(name, SHAPES[name])

    initial = written(lockstep, "initial")
    if name == "mlp":
        for layer in (model.fc1, model.fc2):
            torch.nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
    for key, theirs in model.state_dict().items():
        if theirs.numel() >= 1000 or key.endswith(("running_mean", "running_var")):
            assert float(initial[key].norm()) == pytest.approx(float(theirs.norm()), rel=0.1), key
    saved = written(lockstep, "saved")
    model.load_state_dict(saved, strict=True)
    torch.testing.assert_close(saved, dict(original), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64], ids=str)
def test_other_float_types_load(lockstep, dtype):
    model = with_used_batch_norm("resnet20").to(dtype)
    probe(lockstep, "resnet20", model.state_dict(), *random_batch("resnet20"))
    torch.testing.assert_close(written(lockstep, "saved"), dict(model.float().state_dict()), rtol=0, atol=0)


def test_logits_of_timms_pretrained_resnet18(lockstep):
    timm = pytest.importorskip("timm")
    hub = pytest.importorskip("huggingface_hub")
    try:
        path = hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except OSError as cause:
        pytest.skip(f"cannot download timm/resnet18.a1_in1k: {cause}")
    model = timm.create_model("resnet18", checkpoint_path=path).double().eval()
    images = torch.nn.functional.interpolate(torch.randn(2, 3, 14, 14), size=224, mode="bicubic")

    ours = probe(lockstep, "resnet18", path, images, torch.tensor([0, 999]), classes=1000)["logits"]
    torch.testing.assert_close(ours.double(), model(images.double()).detach(), rtol=0, atol=1e-3)


@pytest.mark.skipif(not torch_data.FASHION_MNIST.is_dir(), reason="dataset-fashion-mnist is not installed")
@pytest.mark.parametrize(
    ("name", "steps", "extra"), [("mlp", 5, []), ("lenet", 5, []), ("resnet20", 2, ["--sync-bn"])]
)
def test_two_ranks_of_train_follow_one_pytorch_process(lockstep, name, steps, extra):
    """By its third step resnet20 can part from float64 in any float32 arithmetic, PyTorch's included."""
    batch = 16
    model = torch_models.build(name)
    safetensors.save_file(model.state_dict(), lockstep.folder / "start.safetensors")
    lockstep(
        *("train", "--model", name, "--data", torch_data.FASHION_MNIST, "--init", "start.safetensors"),
        *("--ranks", 2, "--steps", steps, "--batch", batch, "--lr", 0.01, "--momentum", 0.9),
        *("--no-shuffle", "--no-evaluate", "--out", "out", *extra),
    )

    images, labels = torch_data.first_samples(torch_data.FASHION_MNIST, steps * batch)
    optimizer = torch.optim.SGD(model.double().parameters(), lr=0.01, momentum=0.9)
    losses = []
    for inputs, targets in zip(images.double().split(batch), labels.split(batch), strict=True):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(inputs), targets)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert [step["loss"] for step in lockstep.records("out", "step")] == pytest.approx(losses, abs=1e-3)
    torch.testing.assert_close(
        written(lockstep, "out/weights"), dict(model.float().state_dict()), rtol=1e-3, atol=1e-3
    )
