from .measurement import Replication as Replication
from .measurement import reproduce as reproduce
from .published import TABLES as TABLES
from .report import save_report as save_report
