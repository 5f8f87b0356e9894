from .maps import activation_maps as activation_maps
from .maps import frames as frames
from .overlay import write_overlay as write_overlay
from .style import save as save
from .votes import counts as counts
from .votes import direction_raster as direction_raster
from .votes import time_course as time_course
