"""The command line behind `make up`, `make model` and `make down`."""

import argparse
import sys

from stack import cache, interpreter, models, programs, shared
from stack.errors import StackError


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m stack", description="Run Kafka, Redis and llama.cpp locally.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("up", help="start Kafka and Redis")
    model = commands.add_parser("model", help="start llama.cpp")
    model.add_argument("model", nargs="?", help=f"a Hugging Face name or a GGUF file (default: {models.DEFAULT})")
    down = commands.add_parser("down", help="stop what `up` and `model` started")
    down.add_argument("--delete-data", action="store_true", help="also delete every topic and key")
    find = commands.add_parser("find", help="print the path of a program, installing it if need be")
    find.add_argument("program", choices=programs.PROGRAMS)
    commands.add_parser("python", help="print the path of the required Python, installing it if need be")
    gguf = commands.add_parser("gguf", help="print the path of a model's GGUF file, fetching it if need be")
    gguf.add_argument("model")
    return parser


def run_command(args: argparse.Namespace) -> None:
    match args.command:
        case "up":
            cache.print_status(f"Redis is up at {shared.ensure_redis().url}")
            cache.print_status(f"Kafka is up at {shared.ensure_kafka().bootstrap}")
        case "model":
            server = shared.ensure_llama(args.model)
            cache.print_status(f"llama.cpp is up at {server.url}, serving {server.model}")
        case "down":
            stopped = shared.stop_servers(delete_data=args.delete_data)
            cache.print_status(f"Stopped {', '.join(stopped)}" if stopped else "Nothing was running")
        case "find":
            print(programs.find_program(args.program))
        case "python":
            print(interpreter.find_python())
        case "gguf":
            print(models.resolve_gguf(args.model))


if __name__ == "__main__":
    try:
        run_command(build_parser().parse_args())
    except StackError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
