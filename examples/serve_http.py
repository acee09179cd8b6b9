"""
Serving over HTTP
=================

Two worker processes share one mapped copy of a saved model. Each notices a retrained one within
half a second, and changes over with no failed request. This needs ``pip install fastapi uvicorn``.

.. code-block:: sh

   python examples/serve_http.py     # Trains a model, and saves it as shop.npz.
   uvicorn serve_http:app --app-dir examples --workers 2 &
   curl "http://127.0.0.1:8000/recommend?user=7&n=3"
   python examples/serve_http.py     # Retrains it, while the server goes on.

To serve a ``Recommender`` of your own, set ``MODEL_PATH``. A list tells something of a user's
history, so put this behind whatever checks who is asking.
"""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from fastapi import FastAPI, HTTPException, Query

import alsrec
from alsrec.datasets import make_interactions

PATH = Path(os.environ.get("MODEL_PATH", "shop.npz"))
log = logging.getLogger("uvicorn.error")


class Shop:
    """A loaded model. A request keeps the one that it began with."""

    def __init__(self) -> None:
        self.model = alsrec.load(PATH, mmap=True)
        self.model.estimator_.set_params(n_threads=1)  # The workers are what runs in parallel.
        someone = self.model.user_ids_.item(0)
        self.id_from_text = type(someone)
        self.model.recommend(someone)  # The first list builds the search index.


def stamp() -> tuple[int, int]:
    """What changes when the file is replaced."""
    status = PATH.stat()
    return status.st_ino, status.st_mtime_ns


async def follow_the_file(app: FastAPI, tried: tuple[int, int]) -> None:
    while True:
        await asyncio.sleep(0.5)
        try:
            if (found := stamp()) != tried:
                tried = found
                app.state.shop = await asyncio.to_thread(Shop)
                log.info("Serving the new %s", PATH)
        except Exception as error:
            log.error("Keeping the old model: %s", error)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    tried = stamp()  # Before the load, so that a save during it is not missed.
    app.state.shop = Shop()
    follower = asyncio.create_task(follow_the_file(app, tried))
    yield
    follower.cancel()


app = FastAPI(lifespan=lifespan, openapi_url=None)


@app.get("/recommend")
def recommend(
    user: Annotated[str, Query(max_length=200)], n: Annotated[int, Query(ge=1, le=100)] = 10
) -> dict[str, Any]:
    """An unknown user gets the items that suit most people."""
    shop = app.state.shop
    try:
        found = shop.model.recommend(shop.id_from_text(user), n)
    except ValueError as error:  # Its message may name a known user, so it stays in the log.
        log.info("Refused a request: %s", error)
        raise HTTPException(422, "user is not a well-formed id") from error
    items, scores = (np.asarray(found[column]).tolist() for column in ("item", "score"))
    return {"user": user, "items": items, "scores": scores, "worker": os.getpid()}


if __name__ == "__main__":
    events = make_interactions(as_frame=True)
    alsrec.save(alsrec.Recommender(alsrec.ImplicitALS(16)).fit(events, events["count"]), PATH)
