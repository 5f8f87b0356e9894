"""The implicit solver of `network.cable_tree`, which treats all nodes at one depth of the tree at once."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from retina_sim.network.cable_tree import ROOT_RESISTANCE_GOHM, CableTree


class TreeSolver:
    """Tensors are (node, ...), with the nodes in order of depth."""

    def __init__(self, tree: CableTree, like: Tensor) -> None:
        order, device = np.concatenate(tree.levels), like.device
        ranks = order.argsort()
        self.level_sizes = [len(level) for level in tree.levels]
        #: For each level, the index of each node's parent within the previous level.
        self.level_parents = torch.tensor(tree.level_indices[tree.parents[order]], device=device).split(
            self.level_sizes
        )
        self._compartment_nodes = torch.tensor(ranks[tree.compartments >= 0], device=device)
        self._resistances_per_um = like.new_tensor(tree.resistances_per_um[order[1:]])

    def solve_voltages(self, conductances: Tensor, currents: Tensor, resistivity_gohm_um: Tensor) -> Tensor:
        """Return u, given G and I as (channel, compartment, y, x, time, trial)."""
        system = torch.stack(torch.broadcast_tensors(conductances, currents)).movedim(2, 0)
        nodes = system.new_zeros(sum(self.level_sizes), *system.shape[1:]).index_copy(
            0, self._compartment_nodes, system
        )
        root = system.new_tensor([ROOT_RESISTANCE_GOHM])
        resistances = torch.cat([root, resistivity_gohm_um * self._resistances_per_um]).view(-1, 1, 1, 1, 1, 1)
        return _SolveTree.apply(self, *nodes.unbind(1), resistances)[self._compartment_nodes].movedim(0, 1)

    def run_passes(self, conductances: Tensor, currents: Tensor, resistances: Tensor) -> tuple[Tensor, Tensor]:
        """Return each node's voltage, and the current that flows from it to its parent."""
        system, voltages = torch.stack([conductances, currents], 1), torch.empty_like(currents)
        splits = (values.split(self.level_sizes) for values in (system, resistances, voltages))
        levels = list(zip(*splits, self.level_parents, strict=True))
        for depth in reversed(range(len(levels))):
            equivalents, resistance, _, parents = levels[depth]
            equivalents /= (1 + resistance * equivalents[:, 0]).unsqueeze(1)
            if depth:
                levels[depth - 1][0].index_add_(0, parents, equivalents)
        for depth, (equivalents, resistance, voltage, parents) in enumerate(levels):
            parent_voltage = levels[depth - 1][2][parents] if depth else torch.zeros_like(voltage)
            flow = equivalents[:, 1].addcmul_(equivalents[:, 0], parent_voltage, value=-1)
            torch.addcmul(parent_voltage, resistance, flow, out=voltage)
        return voltages, system[:, 1]


class _SolveTree(torch.autograd.Function):
    """The system is symmetric, so its gradients need one more solution of it, and no graph of the passes."""

    @staticmethod
    def forward(
        context: Any, solver: TreeSolver, conductances: Tensor, currents: Tensor, resistances: Tensor
    ) -> Tensor:
        voltages, flows = solver.run_passes(conductances, currents, resistances)
        context.solver = solver
        context.save_for_backward(conductances, resistances, voltages, flows)
        return voltages

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        conductances, resistances, voltages, flows = context.saved_tensors
        adjoints, adjoint_flows = context.solver.run_passes(conductances, output_gradients[0], resistances)
        return None, -adjoints * voltages, adjoints, (adjoint_flows * flows).sum_to_size(resistances.shape)
