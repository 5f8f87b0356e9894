from .circuit_files import load_circuit as load_circuit
from .circuit_files import save_circuit as save_circuit
from .export import save_nwb as save_nwb
from .export import to_neo as to_neo
from .footage.loading import load_stimulus as load_stimulus
from .protocols import load_protocol as load_protocol
from .recordings import load_recording as load_recording
from .responses import load_response as load_response
