"""DataTuner's task config, alone or under `task_config` with the training arguments."""

from pathlib import Path

from dataprep_assets.conversations.rules.row_rules import CONVERTERS
from dataprep_assets.errors import RecipeError
from dataprep_assets.importers.draft import Draft
from dataprep_assets.importers.section import Keys, Section
from dataprep_assets.importers.source_keys import flat_rows, literal, one_or_more, placeholder
from dataprep_assets.recipe.outside_files import read_outside_text

_MOST_TOKENS = 1024


def recognizes(config: Keys) -> bool:
    return "data_shape" in config or isinstance(config.get("task_config"), dict)


def convert(config: Section, draft: Draft) -> None:
    task = config.section("task_config") if "task_config" in config.values else config
    segments = task.sections("data_shape")
    data = draft.given_data or config.get("dataset_path", "")
    found = draft.find(data) if data and "://" not in data else None
    folder = found if found and found.is_dir() else None

    tokens = [s.get("id", "") for s in segments if s.get("type", "") == "special"]
    tokens = [
        *_listed_tokens(folder or (found and found.parent)),
        *tokens,
        *task.texts("extra_special_tokens"),
    ]
    draft.set_tokenizer(
        config.get("model_checkpoint", ""),
        added_tokens=[
            {"text": t, "strip": True} for t in dict.fromkeys([*tokens, "<pad>", "<eos>"])
        ],
        special_tokens={"pad_token": "<pad>", "eos_token": "<eos>"},
    )
    limit = min(config.get("max_block_size", 0) or _MOST_TOKENS, _MOST_TOKENS)
    draft.set(max_length=limit, overlength="truncate", truncate="share_fields")

    shape = _shape(task, segments, draft)
    # DataTuner keeps a row that lacks the column.
    include: Keys = {name: [value, None] for name, value in task.section("include").values.items()}
    shape |= {
        "filters": {"include": include} if include else None,
        "keep_columns": task.texts("extra_fields"),
    }
    if folder and (folder / "train.json").is_file():
        draft.add_source(draft.data(str(folder / "train.json"), "--data") | shape)
        for split in ("validation", "test"):
            if (file := folder / f"{split}.json").is_file():
                draft.add_source(draft.data(str(file), "--data") | shape | {"split": split})
    else:
        draft.add_source(draft.data(data, "dataset_path") | shape)
    for segment in segments:
        draft.leave_unread(segment)
    draft.leave_unread(task, ["name", "metrics_fields"])
    if task is not config:
        draft.leave_unknown(config, "dataset_(path|cache)")


def _listed_tokens(folder: Path | None) -> list[str]:
    if not folder or not (file := folder / "special_tokens.txt").is_file():
        return []
    return [line.strip() for line in read_outside_text(file).split("\n") if line.strip()]


def _shape(task: Section, segments: list[Section], draft: Draft) -> Keys:
    """The last learned field is the answer. All before it is the user's turn."""
    fields = [s for s in segments if s.get("type", "") == "text"]
    learned = [s for s in fields if s.get("learn", False)]
    if not learned or learned[-1] is fields[0]:
        raise RecipeError("`data_shape` needs a learned text segment, with another before it.")
    at = segments.index(learned[-1])
    pieces = [_piece(segment, index >= at) for index, segment in enumerate(segments)]
    pieces[at]["text"] = "{content}"
    layout = {
        "bos": False,
        "token_types": "coarse" if task.get("token_typing", "") == "coarse_grained" else "fine",
        "user": [_brief(piece) for piece in pieces[:at]],
        "assistant": [*map(_brief, pieces[at:]), "{eos}"],
    }
    converters = {segment.get("id", ""): ["last_candidate"] for segment in learned}
    for segment in fields:
        if (name := segment.get("converter", "")) in CONVERTERS or ":" in name:
            converters.setdefault(segment.get("id", ""), []).append(name)
        elif name:
            advice = f"add `{name}` to the source's `converters`, as module:function"
            draft.notes[segment.name("converter")] = advice
    prompt = [s.get("id", "") for s in fields if segments.index(s) < at]
    return flat_rows(prompt, learned[-1].get("id", "")) | {
        "converters": {column: one_or_more(names) for column, names in converters.items()},
        "layout": layout,
    }


def _piece(segment: Section, in_answer: bool) -> Keys:
    kind, learn = segment.get("type", ""), segment.get("learn", False)
    train = {} if learn == in_answer else {"train": learn}
    if kind == "special_id":
        return {"ids": segment.items("id")} | train
    if kind not in ("text", "special") or not segment.get("id", ""):
        raise RecipeError(
            f"`{segment.place}` needs an `id` and a `type`: text, special or special_id."
        )
    if kind == "special":
        return {"text": literal(segment.get("id", ""))} | train
    return {"text": placeholder(segment.get("id", "")), "strip": True} | train


def _brief(piece: Keys) -> Keys | str:
    return piece["text"] if set(piece) == {"text"} else piece
