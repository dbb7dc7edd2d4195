"""Runs the program for `pulumi up --client`, as the Automation API runs an inline one.

Pulumi's own language host first lists every installed package, and only then starts Python. This one imports the
program's modules while Pulumi starts. It ends when its input closes.
"""

import asyncio
import gc
import logging
import os
import runpy
import sys
import threading
import traceback
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

gc.set_threshold(100_000)  # a tenth of a run would go to collecting, most of it during the imports

import grpc  # type: ignore[import-untyped]
import pulumi
from pulumi.runtime.proto import language_pb2, language_pb2_grpc, plugin_pb2

from testbed.core.home import PROJECT


class _Runtime(language_pb2_grpc.LanguageRuntimeServicer):
    def __init__(self) -> None:
        self.request, self.has_succeeded = Future[Any](), Future[bool]()

    def GetPluginInfo(self, request: Any, context: Any) -> Any:
        return plugin_pb2.PluginInfo()

    def GetRequiredPackages(self, request: Any, context: Any) -> Any:
        return language_pb2.GetRequiredPackagesResponse()  # Pulumi gets each plugin when a resource first names it

    def Run(self, request: Any, context: Any) -> Any:
        self.request.set_result(request)
        return language_pb2.RunResponse(bail=not self.has_succeeded.result())


def _run(request: Any) -> bool:
    settings = pulumi.runtime.Settings(
        request.project,
        request.stack,
        monitor=request.monitor_address,
        engine=request.args[0],
        parallel=request.parallel,
        dry_run=request.dryRun,
        organization=request.organization,
        root_directory=str(Path.cwd()),
    )
    pulumi.runtime.configure(settings)
    pulumi.runtime.set_all_config(dict(request.config), list(request.configSecretKeys))
    logging.getLogger("asyncio").disabled = True  # after a failure, it would list every output that was left waiting
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    loop.set_default_executor(ThreadPoolExecutor(4 * request.parallel))  # each resource that waits holds a thread

    def program() -> None:
        runpy.run_path(str(PROJECT / "__main__.py"), run_name="__main__")

    try:
        loop.run_until_complete(pulumi.runtime.run_in_stack(program))
    except SystemExit:  # the SDK's answer when Pulumi has stopped listening
        return False
    except Exception as error:
        with suppress(grpc.RpcError):  # Pulumi has given up already
            pulumi.log.error(str(error) if isinstance(error, pulumi.RunError) else traceback.format_exc())
        return False
    return True


def _end_with_the_command() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_the_command).start()
    server, runtime = grpc.server(ThreadPoolExecutor(4)), _Runtime()
    language_pb2_grpc.add_LanguageRuntimeServicer_to_server(runtime, server)
    server.add_insecure_port(sys.argv[1])
    server.start()
    print(flush=True)
    os.dup2(2, 1)  # nobody reads that pipe again
    try:
        import_module("testbed.components")
        runtime.has_succeeded.set_result(_run(runtime.request.result()))
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    server.wait_for_termination()
