from . import clients as clients
from . import langchain as langchain
from . import otel as otel
