"""A FastAPI shop beside `sealpost serve`. Each worker takes orders and applies Stripe's payments.

uvicorn shop:app --workers 2
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from fastapi import FastAPI
from sealpost_outbox import Message, aio
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine

# Each transaction here starts with a write. For one that reads first, see "With asyncio" in docs/frameworks.md.
engine = create_async_engine("sqlite+aiosqlite:///shop.db", connect_args={"timeout": 30})
sessions = async_sessionmaker(engine)
ORDERS = text("CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, total INTEGER, paid INTEGER DEFAULT 0)")


async def apply_payment(session: AsyncSession, message: Message) -> None:
    order = int(message.json()["data"]["object"]["metadata"]["order_id"])
    if not await session.scalar(text("UPDATE orders SET paid = paid + 1 WHERE id = :id RETURNING id"), {"id": order}):
        raise LookupError(f"there is no order {order}")
    await aio.emit(session, "order.paid", {"id": order}, aggregate=("order", order))


async def apply_payments(until_idle: bool = False) -> None:
    async with sessions() as session:
        handlers = {"payment_intent.succeeded": partial(apply_payment, session)}
        await aio.consume(session, "stripe", handlers, until_idle=until_idle)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with engine.begin() as connection:
        await connection.execute(ORDERS)
    consumer = asyncio.create_task(apply_payments())
    # Nobody awaits it before the end, so its failure would pass in silence while orders stay unpaid.
    consumer.add_done_callback(lambda task: task.cancelled() or task.result())
    yield
    consumer.cancel()
    await asyncio.wait([consumer])
    await engine.dispose()


app = FastAPI(lifespan=lifespan)


@app.post("/checkout")
async def checkout(total: int) -> int:
    async with sessions.begin() as session:
        insert = text("INSERT INTO orders (total) VALUES (:total) RETURNING id")
        order: int = (await session.execute(insert, {"total": total})).scalar_one()
        await aio.emit(session, "order.created", {"id": order, "total": total}, aggregate=("order", order))
    return order
