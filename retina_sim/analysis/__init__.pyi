from .decoding import Accuracy as Accuracy
from .decoding import accuracy as accuracy
from .decoding import score as score
from .selectivity import mean_counts as mean_counts
from .selectivity import spike_counts as spike_counts
from .selectivity import tuning as tuning
