from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Depends, FastAPI
from sqlalchemy import create_engine, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

engine = create_engine("sqlite:///fastapi.db")


class Base(DeclarativeBase):
    pass


class Note(Base):
    __tablename__ = "notes"
    id: Mapped[int] = mapped_column(primary_key=True)
    text: Mapped[str]


@asynccontextmanager
async def lifespan(app):
    Base.metadata.create_all(engine)
    yield
    engine.dispose()


def open_session():
    with Session(engine) as session:
        yield session


app = FastAPI(lifespan=lifespan)
Database = Annotated[Session, Depends(open_session)]


@app.get("/")
def notes(session: Database):
    return session.scalars(select(Note.text)).all()


@app.post("/")
def add(text: str, session: Database):
    session.add(Note(text=text))
    session.commit()
