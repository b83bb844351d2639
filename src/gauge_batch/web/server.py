"""The routes, and the server that `gauge-batch serve` starts."""

import io
import json
import re
import socket
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import TypeVar

import anyio
import polars as pl
import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route
from starlette.types import Message

from gauge_batch.catalog.inputs import Inputs
from gauge_batch.planner.plan import DEFAULT_TOP
from gauge_batch.report import page, tables, workbook
from gauge_batch.schema.expressions import c, joined
from gauge_batch.schema.problems import InputError
from gauge_batch.sheets.load import Upload
from gauge_batch.store.written_plan import load
from gauge_batch.web import form
from gauge_batch.web.calculate import calculate
from gauge_batch.web.requests import (
    BODY_BYTES,
    LIMITS,
    PAGE_SCENARIOS,
    UPLOAD_BYTES,
    Refused,
    plan_in_time,
    read,
    remarks,
)

Result = TypeVar("Result")
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
DRAINED_BYTES = 256 * 2**20
# Large requests wait in a lane of their own, so that they cannot hold up the small ones.
LANES = {"small": 4, "reading": 2, "large": 1}


async def _in_lane(request: Request, lane: str, work: Callable[[], Result]) -> Result:
    try:
        return await anyio.to_thread.run_sync(work, limiter=request.app.state.lanes[lane])
    except InputError as error:
        raise Refused(str(error)) from None


def _lane(loaded: Inputs) -> str:
    return "small" if loaded.scenarios.height <= PAGE_SCENARIOS else "large"


async def _body(request: Request, limit_bytes: int) -> bytes:
    """Past the limit the rest is read and dropped, since a client that is still sending cannot hear a refusal."""
    too_large = Refused(f"the body is larger than the limit of {limit_bytes // 2**20} MiB", status=413)
    if int(request.headers.get("content-length", 0)) > DRAINED_BYTES:
        raise too_large
    body, size = bytearray(), 0
    try:
        async for chunk in request.stream():
            size += len(chunk)
            if size <= limit_bytes:
                body += chunk
            elif size > DRAINED_BYTES:
                break
    except ClientDisconnect:
        raise Refused("the body was cut short", status=400) from None
    if size > limit_bytes:
        raise too_large
    return bytes(body)


async def _json(request: Request) -> object:
    try:
        return json.loads(
            await _body(request, BODY_BYTES),
            parse_constant=lambda name: "not a number" if name == "NaN" else name,
        )
    except (ValueError, RecursionError) as error:
        raise Refused(f"the body is not valid JSON: {error}", status=400) from None


def _query(request: Request) -> dict[str, str]:
    """A key that is repeated makes a list."""
    return {name: ", ".join(request.query_params.getlist(name)) for name in request.query_params}


async def home(request: Request) -> Response:
    return HTMLResponse(*await _in_lane(request, "small", lambda: form.render(_query(request))))


async def api_calculate(request: Request) -> Response:
    body = await _json(request)
    return _reply(await _in_lane(request, "small", lambda: calculate(body)))


async def api_plan(request: Request) -> Response:
    body, top = await _json(request), request.query_params.get("top", str(DEFAULT_TOP))
    if not isinstance(body, list):
        raise Refused("the body must be a JSON list of scenarios")
    if not re.fullmatch(r"[0-9]{1,6}", top):
        raise Refused("top must be a whole number", [{"field": "top", "message": "must be a whole number"}])
    settings = {name: value for name, value in _query(request).items() if name != "top"}
    loaded = await _in_lane(request, "reading", lambda: read(body, LIMITS.scenarios, settings))

    def options() -> bytes:
        rows = plan_in_time(loaded, int(top)).options
        if told := remarks(loaded):
            rows = rows.with_columns(notes=joined(c.notes, pl.lit("; ".join(told))))
        tables.write(rows, "json", buffer := io.BytesIO())
        return buffer.getvalue()

    return Response(await _in_lane(request, _lane(loaded), options), media_type="application/json")


async def upload(request: Request) -> Response:
    body = await _body(request, UPLOAD_BYTES)

    async def replay() -> Message:
        return {"type": "http.request", "body": body}

    try:
        async with Request(request.scope, replay).form(max_files=1, max_fields=4) as fields:
            file, wants_workbook = fields.get("file"), fields.get("want") == "workbook"
            if not isinstance(file, UploadFile) or not file.filename:
                raise Refused("file: choose a sheet to upload")
            sheet = Upload(PurePosixPath(file.filename.replace("\\", "/")).name[:200], await file.read())
    except (HTTPException, ValueError):
        raise Refused("file: the upload is not a valid form", status=400) from None
    loaded = await _in_lane(request, "reading", lambda: load(sheet, limits=LIMITS))
    if loaded.scenarios.is_empty():
        raise Refused("; ".join(map(str, loaded.source.errors[:20])))

    def respond() -> Response:
        plan = plan_in_time(loaded)
        if not wants_workbook:
            return HTMLResponse(page.render(plan))
        workbook.write(plan, buffer := io.BytesIO())
        name = re.sub(r"[^\w.-]", "_", PurePosixPath(sheet.name).stem, flags=re.ASCII)
        return Response(
            buffer.getvalue(),
            media_type=XLSX,
            headers={"Content-Disposition": f'attachment; filename="{name}-plan.xlsx"'},
        )

    return await _in_lane(request, _lane(loaded), respond)


def _reply(content: object, status: int = 200) -> Response:
    return Response(json.dumps(content), status, media_type=JSONResponse.media_type)


def _refusal(request: Request, error: Exception) -> Response:
    assert isinstance(error, Refused)
    if request.url.path.startswith("/api/"):
        return _reply({"error": str(error), "fields": error.fields}, error.status)
    return HTMLResponse(form.render({}, str(error))[0], error.status)


def application() -> Starlette:
    routes = [
        Route("/", home),
        Route("/upload", upload, methods=["POST"]),
        Route("/api/calculate", api_calculate, methods=["POST"]),
        Route("/api/plan", api_plan, methods=["POST"]),
    ]
    app = Starlette(routes=routes, exception_handlers={Refused: _refusal})
    app.state.lanes = {lane: anyio.CapacityLimiter(width) for lane, width in LANES.items()}
    return app


def run(host: str, port: int, announce: Callable[[str], None]) -> None:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(
            f"cannot listen on {host}:{port} ({error.strerror}); choose another with --host or --port"
        ) from None
    with listener:
        announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        uvicorn.Server(uvicorn.Config(application(), log_level="warning")).run([listener])
