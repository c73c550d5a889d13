"""Real Kafka, Redis and llama.cpp for the demo, the tests and the benchmarks, without Docker or root."""

from stack.errors import MissingProgramError, StackError
from stack.kafka import Kafka
from stack.llama import Llama
from stack.redis import Redis
from stack.server import allocate_port

__all__ = ["Kafka", "Llama", "MissingProgramError", "Redis", "StackError", "allocate_port"]
