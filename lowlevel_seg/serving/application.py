"""Combines the HTTP API and the page into one ASGI application."""

from http import HTTPStatus
from pathlib import Path

import gradio as gr
from fastapi import FastAPI, Request, Response
from starlette.middleware.trustedhost import TrustedHostMiddleware

from lowlevel_seg.serving.api import create_api_router
from lowlevel_seg.serving.page import create_page
from lowlevel_seg.serving.service import PredictionService

# Another Host header means that a website has pointed its own name at this address, to read the responses.
_ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
# Gradio would download the URL in such a path, for any website that makes the browser request it.
_URL_FETCHING_PATHS = ("/gradio_api/file=http{url:path}", "/gradio_api/file/http{url:path}")


def create_application(service: PredictionService, temporary_directory: Path) -> FastAPI:
    """Create the application. Gradio's `launch`, which can open a share link, is never called."""
    application = FastAPI(openapi_url=None)  # Its documentation pages would load scripts from a CDN.
    application.add_middleware(TrustedHostMiddleware, allowed_hosts=_ALLOWED_HOSTS)
    application.include_router(create_api_router(service, temporary_directory))
    for path in _URL_FETCHING_PATHS:  # These routes precede Gradio's.
        application.add_route(path, _reject_url, methods=["GET", "HEAD"])
    return gr.mount_gradio_app(
        application,
        create_page(service, temporary_directory),
        "/",
        max_file_size=service.config.max_upload_bytes,
        theme=gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
        footer_links=[],
        show_error=False,
        run_history=False,
        enable_monitoring=False,
        ssr_mode=False,
        mcp_server=False,
    )


def _reject_url(request: Request) -> Response:
    return Response("This server fetches no URLs. Upload the image.", HTTPStatus.FORBIDDEN)


def close_event_streams(application: FastAPI) -> None:
    """End the responses that each open page keeps streaming, for which a shutdown would otherwise wait."""
    application.routes[-1].app.stop_event.set()  # type: ignore[attr-defined]
