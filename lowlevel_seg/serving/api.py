"""The HTTP API, which returns the page's outputs in one request each and keeps nothing."""

import shutil
from http import HTTPStatus
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import NonNegativeInt, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from lowlevel_seg.config.schema import BaseConfig
from lowlevel_seg.config.schema.base import Fraction
from lowlevel_seg.errors import InputError, format_validation_error
from lowlevel_seg.inference.thresholds import resolve_thresholds
from lowlevel_seg.serving.service import PredictionService, Segmentation

_OUTPUTS = {
    "mask": (Segmentation.encode_mask, "image/png"),
    "overlay": (Segmentation.encode_overlay, "image/png"),
    "regions": (Segmentation.encode_regions, "application/json"),
}
_MAX_FORM_OVERHEAD_BYTES = 4096  # the multipart headers and the other fields


class _RequestOptions(BaseConfig):
    model: str | None = None
    threshold: Fraction | None = None
    min_area: NonNegativeInt | None = None


def create_api_router(service: PredictionService, temporary_directory: Path) -> APIRouter:
    """Create the routes `GET /api/models` and `POST /api/{mask,overlay,regions}`."""
    router = APIRouter(prefix="/api")

    @router.get("/models")
    def list_models() -> dict[str, Any]:
        return {name: _describe_model(service, name) for name in service.engines}

    @router.post("/{output}")
    async def segment_image(output: Literal["mask", "overlay", "regions"], request: Request) -> Response:
        _validate_content_length(service, request)
        encode, media_type = _OUTPUTS[output]
        async with request.form(max_files=1) as form:
            values = {**request.query_params, **form}
            try:
                segmentation = await run_in_threadpool(_segment_upload, service, values, temporary_directory)
                return Response(await run_in_threadpool(encode, segmentation), media_type=media_type)
            except InputError as error:
                raise HTTPException(HTTPStatus.BAD_REQUEST, str(error)) from error

    return router


def _describe_model(service: PredictionService, model_name: str) -> dict[str, Any]:
    engine = service.engines[model_name]
    has_threshold = engine.task_type.foreground_label is not None
    threshold = service.get_default_threshold(model_name) if has_threshold else None
    return {"task": engine.task, "classes": engine.task_type.class_names, "threshold": threshold}


def _validate_content_length(service: PredictionService, request: Request) -> None:
    """Reject an oversized request before its body is read."""
    content_length = request.headers.get("content-length")
    if content_length is None or "transfer-encoding" in request.headers:
        raise HTTPException(HTTPStatus.LENGTH_REQUIRED, "Content-Length is missing. Send a form with the file `image`.")
    if int(content_length) > service.config.max_upload_bytes + _MAX_FORM_OVERHEAD_BYTES:
        raise HTTPException(
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
            f"The request has {content_length} bytes, over max_upload_mb={service.config.max_upload_mb:g}. "
            "Send a smaller file, or start serve with a higher limit.",
        )


def _segment_upload(service: PredictionService, values: dict[str, Any], temporary_directory: Path) -> Segmentation:
    upload = values.pop("image", None)
    if not isinstance(upload, UploadFile):
        raise InputError("The form has no file named image. Send one, as with: curl -F image=@FILE")
    try:
        options = _RequestOptions.model_validate(values)
    except ValidationError as error:
        raise InputError(format_validation_error(error, config_keys=list(_RequestOptions.model_fields))) from error
    model_name = _select_model(service, options.model)
    threshold = service.get_default_threshold(model_name)
    if options.threshold is not None:
        threshold = resolve_thresholds({model_name: service.engines[model_name]}, options.threshold)[model_name]
    with TemporaryDirectory(dir=temporary_directory) as directory:
        path = Path(directory, "upload")
        with path.open("wb") as file:
            shutil.copyfileobj(upload.file, file)
        prediction = service.predict_upload(path, upload.filename or "image", [model_name])[model_name]
    min_area = service.config.min_area if options.min_area is None else options.min_area
    return Segmentation(prediction, threshold, min_area)


def _select_model(service: PredictionService, requested_name: str | None) -> str:
    if requested_name is None and len(service.engines) == 1:
        return next(iter(service.engines))
    if requested_name not in service.engines:
        raise InputError(f"model={requested_name or ''}: expected one of {', '.join(service.engines)}.")
    return str(requested_name)
