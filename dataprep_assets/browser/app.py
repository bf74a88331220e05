"""The browser's routes, and what guards them."""

from collections.abc import Awaitable, Callable
from importlib.resources import files
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from dataprep_assets.browser import pages
from dataprep_assets.browser.address import HOST
from dataprep_assets.browser.loaded_runs import Workspace
from dataprep_assets.browser.page_request import Visit
from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.reports.rows.run_lookup import NeverRun

_HEADERS = {
    # No script runs at all, so markup that slipped into a page could do nothing.
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
Page = Callable[[Visit], Response]


def create_app(workspace: Workspace) -> Starlette:
    def endpoint(page: Page) -> Callable[[Request], Awaitable[Response]]:
        async def respond(request: Request) -> Response:
            if request.method == "POST" and not _is_from_our_page(request):
                return PlainTextResponse("Only the browser's own pages may write.", 403)
            form = dict(parse_qsl((await request.body()).decode(errors="replace")))
            query = {name: value for name, value in request.query_params.items() if value}
            visit = Visit(workspace, request.url.path, query, form)
            response = await run_in_threadpool(_answer, page, visit)
            response.headers.update(_HEADERS)
            return response

        return respond

    shown = {
        "/": pages.overview,
        "/rows": pages.rows,
        "/rows.{suffix}": pages.download,
        "/row": pages.row,
        "/diff": pages.diff,
        "/review": pages.review,
        "/style.css": _style,
        "/{other:path}": _not_found,
    }
    written = {"/exclude": pages.exclude, "/undo": pages.undo}
    return Starlette(
        routes=[
            *(Route(path, endpoint(page), methods=["POST"]) for path, page in written.items()),
            *(Route(path, endpoint(page)) for path, page in shown.items()),
        ],
        # Another site can point a name of its own at loopback.
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])],
    )


def _is_from_our_page(request: Request) -> bool:
    """Browsers name the origin of every POST. Another port of this machine is another site."""
    return request.headers.get("origin") == f"http://{request.headers['host']}"


def _answer(page: Page, visit: Visit) -> Response:
    try:
        visit.workspace = visit.workspace.of(visit.query.get("variant", ""))
        return (pages.named_run if "run" in visit.query else page)(visit)
    except NeverRun:
        return visit.render("empty.html")
    except (DataprepError, OSError) as error:
        status = 400 if isinstance(error, RecipeError) else 500
        return visit.render("problem.html", status, problem=str(error))


def _style(visit: Visit) -> Response:
    return Response((files(__package__) / "style.css").read_bytes(), media_type="text/css")


def _not_found(visit: Visit) -> Response:
    return visit.render("problem.html", 404, problem="There is no such page.")
