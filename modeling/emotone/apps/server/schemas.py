"""What clients send. These check it, and describe it on the OpenAPI page."""

import base64
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from emotone.annotations.sheets import Upload
from emotone.audio.raw import Encoding

BINARY = {"type": "string", "format": "binary"}
NO_PATHS = "Paths and addresses are never opened"


def _upload(value: object) -> Upload:
    if not isinstance(value, Upload):
        raise ValueError(f"this is text, and not a file. {NO_PATHS}: with curl, put @ before the name")
    return value


def _upload_or_json(value: object, info: ValidationInfo) -> Upload:
    is_json = isinstance(value, str) and value.lstrip().startswith(("[", "{", "false"))
    return Upload(f"{info.field_name}.json", str(value).encode()) if is_json else _upload(value)


def _base64(value: object) -> bytes:
    try:
        return base64.b64decode(value.replace("\n", "") if isinstance(value, str) else "?", validate=True)
    except ValueError:
        raise ValueError(f"this is not base64. {NO_PATHS}: send the file's content") from None


UploadField = Annotated[Upload, PlainValidator(_upload), WithJsonSchema(BINARY)]
UploadOrJson = Annotated[Upload | None, PlainValidator(_upload_or_json), WithJsonSchema(BINARY)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class RankingOptions(Strict):
    top_k: int | None = Field(default=None, ge=1)
    function_to_apply: Literal["softmax", "none"] | None = None


class ClassifyRequest(BaseModel):
    inputs: Annotated[bytes, PlainValidator(_base64), WithJsonSchema({"type": "string", "format": "byte"})]
    parameters: RankingOptions | None = None


class BaselineForm(Strict):
    audio: UploadField = Field(description="Five to ten seconds of one speaker's ordinary speech.")


class PredictForm(Strict):
    audio: UploadField = Field(description="The recording.")
    timeline: bool = Field(False, description="Also give each segment.")
    channels: Literal["mix", "split"] = Field("mix", description="Split gives a list of rows.")
    spans: UploadOrJson = Field(
        None, description="An RTTM, SRT, VTT, JSON, TextGrid or table; or as text, a JSON list."
    )
    baseline: UploadOrJson = Field(
        None,
        description="Ordinary speech; or as JSON, an answer of /baseline, an object of those by speaker or "
        "channel, or false for none.",
    )


class StreamOptions(Strict):
    encoding: Encoding = "pcm16"
    rate: int = 8000
    provisional: bool = True
    token: str | None = None

    @model_validator(mode="after")
    def _has_rate(self) -> Self:
        if self.encoding == "pcm16" and "rate" not in self.model_fields_set:
            raise ValueError("raw pcm16 does not say its rate. Add it, as in ?rate=16000")
        return self


def request_body(content: dict[str, Any]) -> dict[str, Any]:
    """For a route that reads its body itself. Each media type has a schema, or a model that gives one."""
    described = {}
    for media_type, kind in content.items():
        schema = kind if isinstance(kind, dict) else kind.model_json_schema()
        if nested := schema.pop("$defs", None):
            schema["properties"]["parameters"] = nested[RankingOptions.__name__]
        described[media_type] = {"schema": schema}
    return {"requestBody": {"required": True, "content": described}}
