from .study import DendriticLogic as DendriticLogic
from .study import map_dendritic_logic as map_dendritic_logic
