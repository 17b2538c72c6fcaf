"""A FastAPI catalogue on SQLAlchemy and asyncpg. Run it to make its tables and rows.

The database is the one that libpq's variables name.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException, Query
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import HTMLResponse
from pydantic import BaseModel
from sqlalchemy import ForeignKey, Select, func, select
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine
from sqlalchemy.orm import (
    DeclarativeBase,
    Mapped,
    joinedload,
    mapped_column,
    relationship,
    selectinload,
)

from .payloads import PAGE
from .site_maps import CATEGORIES, PRODUCTS

_PRODUCTS_A_PAGE = 20
_REVIEWS_EACH = 3

engine = create_async_engine("postgresql+asyncpg://")
sessions = async_sessionmaker(engine, expire_on_commit=False)


class Base(DeclarativeBase):
    id: Mapped[int] = mapped_column(primary_key=True)


class Category(Base):
    __tablename__ = "category"
    name: Mapped[str]


class Review(Base):
    __tablename__ = "review"
    product_id: Mapped[int] = mapped_column(ForeignKey("product.id"), index=True)
    stars: Mapped[int]
    text: Mapped[str]
    written: Mapped[datetime] = mapped_column(server_default=func.now())


class Product(Base):
    __tablename__ = "product"
    category_id: Mapped[int] = mapped_column(ForeignKey("category.id"), index=True)
    name: Mapped[str]
    price: Mapped[Decimal]
    category: Mapped[Category] = relationship()
    reviews: Mapped[list[Review]] = relationship()


class CategoryOut(BaseModel):
    id: int
    name: str


class ReviewOut(BaseModel):
    stars: int
    text: str
    written: datetime


class ProductOut(BaseModel):
    id: int
    name: str
    price: Decimal
    category: CategoryOut
    reviews: list[ReviewOut]


async def open_session() -> AsyncIterator[AsyncSession]:
    async with sessions() as session:
        yield session


Session = Annotated[AsyncSession, Depends(open_session)]

app = FastAPI()
app.add_middleware(CORSMiddleware, allow_origins=["https://shop.example"])


def _products() -> Select[Product]:
    return select(Product).options(joinedload(Product.category), selectinload(Product.reviews))


@app.get("/")
async def page() -> HTMLResponse:
    return HTMLResponse(PAGE)


@app.get("/categories/{category}/products", response_model=list[ProductOut])
async def list_products(
    category: int, session: Session, offset: Annotated[int, Query(ge=0)] = 0
) -> Sequence[Product]:
    chosen = _products().where(Product.category_id == category).order_by(Product.id)
    return (await session.scalars(chosen.offset(offset).limit(_PRODUCTS_A_PAGE))).all()


@app.get("/products/{number}", response_model=ProductOut)
async def read_product(number: int, session: Session) -> Product:
    if product := await session.scalar(_products().where(Product.id == number)):
        return product
    raise HTTPException(404)


async def _fill() -> None:
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    categories = [Category(name=f"Category {number}") for number in range(CATEGORIES)]
    async with sessions.begin() as session:
        session.add_all(
            Product(
                name=f"Product {number}",
                price=Decimal(number) / 4,
                category=categories[number % CATEGORIES],
                reviews=[Review(stars=4, text="It came on time.") for _ in range(_REVIEWS_EACH)],
            )
            for number in range(PRODUCTS)
        )
    await engine.dispose()


if __name__ == "__main__":
    asyncio.run(_fill())
