"""A GPU for machines that have none: torch on the CPU, with the real kernels or with stand-ins.

The stand-ins do the kernels' arithmetic in float64, and move every product by the most that the
margin allows a tensor core to, times `Kernels.error`, in the direction that raises its loss.
"""

import torch

from handful.runtime import progress
from handful.runtime.device import Device, open_device
from handful.similarities import formula as formulas
from handful.tiles import cuda

torch.set_num_threads(1)


def _launcher(function):
    class Launcher:
        def __get__(self, kernels, _):
            self.kernels = kernels
            return self

        def __getitem__(self, grid):
            self.kernels.launches += 1
            return lambda *arguments, **constants: function(self.kernels, *arguments, **constants)

    return Launcher()


def _loss(u, rate, horizon, profile):
    if profile == formulas.STEP:
        return (u > horizon).double()
    loss = {
        formulas.ROOT: lambda: u.sqrt(),
        formulas.DECAY: lambda: torch.where(u < horizon, -(-u * rate).exp() - 2.0**-60, 0),
        formulas.SHALLOW: lambda: -(-u * rate).expm1() / rate,
    }.get(profile, lambda: u)()
    return loss - loss.abs() * 1e-6


class Kernels:
    def __init__(self, error=1.0):
        self.error, self.launches = error, 0

    def _tile(self, A, a_facts, V, v_facts, min_loss, rate, horizon, constants):
        A, V = A.double() * a_facts[:, :1], V.double() * v_facts[:, :1]
        columns = int(((A != 0).any(0) | (V != 0).any(0)).sum())
        error = self.error * columns * 2.0**-23 * A.norm(dim=1)[:, None] * V.norm(dim=1)
        a_term, v_term = a_facts[:, 1:].double(), v_facts[:, 1].double()
        if constants["PRODUCT"]:
            u = -(((A @ V.T).abs() - error).clamp(min=0) + a_term * v_term).square()
        else:
            u = (a_term + v_term - 2 * (A @ V.T - error)).clamp(min=0)
        loss = _loss(u, rate, horizon, constants["PROFILE"]).float()
        return torch.maximum(loss, min_loss) if constants["CLIPPED"] else loss

    @_launcher
    def gains(self, *arguments, **constants):
        loss = self._tile(*arguments[:7], constants)
        threshold, weight, sums, largest, height, uncovered = arguments[7:]
        terms = (-loss if uncovered else (threshold - loss).clamp(min=0)) * weight
        sums[:] = terms.view(height, len(sums), -1).sum(2).T
        largest[:] = loss.view(height, len(sums), -1).amax(2).T.clamp(min=0)

    @_launcher
    def live_bits(self, *arguments, **constants):
        threshold, words, width = arguments[7:]
        live = (self._tile(*arguments[:7], constants) < threshold).view(len(words), width, 32)
        words[:] = (live.long() << torch.arange(32)).sum(2).to(torch.int32)

    @_launcher
    def matrix(self, *arguments, **constants):
        arguments[7][:] = self._tile(*arguments[:7], constants)

    @_launcher
    def pair_losses(self, A, a_scale, V, v_scale, a, v, unit, rate, horizon, out, _, **constants):
        x, y = A[a].double() * a_scale[a, None], V[v].double() * v_scale[v, None]
        if constants["PRODUCT"]:
            u = (
                -(((x * y).sum(1).abs() + 1e-13 * (x * y).abs().sum(1)) / unit[0] ** 2).square()
                - 2.0**-60
            )
        else:
            u = torch.where((a_scale[a] == 0) | (v_scale[v] == 0), 2, (x - y).square().sum(1))
            u = (u / unit[0] ** 2 - unit[1]).clamp(min=0)
        out[:] = _loss(u, rate, horizon, constants["PROFILE"])


def install(monkeypatch, kernels=None, span=64):
    """Make device="cuda" mean the CPU, for inputs of any size. None runs the real kernels, interpreted."""
    from handful.tiles.cuda import tiles

    def pretend(name, memory):
        if name is None:
            return open_device(name, memory)
        return Device(torch.device("cpu"), memory or 1 << 30)

    monkeypatch.setattr(progress, "open_device", pretend)
    monkeypatch.setattr("handful.command.selecting.open_device", pretend)
    monkeypatch.setattr(cuda, "_LEAST_PAIRS", 0)
    monkeypatch.setattr(
        tiles, "TILING", {"SPAN": span, "HEIGHT": span // 2, "WIDTH": span // 2, "DEPTH": 32}
    )
    monkeypatch.setattr(tiles, "_WORD_BYTES", 32)
    if kernels:
        monkeypatch.setattr(tiles, "kernels", kernels)
    return kernels
