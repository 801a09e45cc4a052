from .grids import grid_mdp as grid_mdp
from .learning import q_learning as q_learning
from .mdp import MDP as MDP
from .moves import MOVES as MOVES
from .planning import NotConverged as NotConverged
from .planning import value_iteration as value_iteration
from .rollouts import rollout as rollout
