"""Errors suggest the config name for one of the field's terms, and the current path of a class that moved."""

from typing import get_args, get_type_hints

import pytest

from stresspipe.errors import UserError
from stresspipe.experiment.command import Command
from stresspipe.experiment.compose import compose_raw_config
from stresspipe.experiment.config import Config
from stresspipe.serialization.migrations.renames import CLASS_PATHS
from stresspipe.utils.glossary import TERMS_BY_NAME, split_name, translate_term
from tests.support.helpers import ROOT, list_options

# The options that have the keys which the default config lacks.
OPTIONS_BY_KEY = {
    "decision.balance": "task=forecast",
    "embedding.delay": "task=forecast",
    "features.history_days": "task=forecast",
    "features.missing_share": "task=forecast",
    "model.neighbours": "model=knn",
    "model.trees": "model=stack",
    "personalization.clusters": "personalization=similar_user",
    "personalization.step": "personalization=worst_case",
    "selection.keep": "selection=wrapper",
    "split.folds": "split=group_kfold",
    "split.pick": "split=partial_loso",
    "split.share": "split=partial_loso",
}


def get_error_message(*overrides):
    with pytest.raises(UserError) as error:
        Command(overrides).compose().validate()
    return str(error.value)


@pytest.mark.parametrize("name", [name for name in TERMS_BY_NAME if "=" in name])
def test_glossary_option_exists_and_its_terms_do_not(name):
    group, option = name.split("=")
    options = get_args(get_type_hints(Config)["action"]) if group == "action" else list_options(group)
    assert option in options
    assert not set(TERMS_BY_NAME[name]) & set(options)


@pytest.mark.parametrize("key", [name for name in TERMS_BY_NAME if "=" not in name])
def test_glossary_key_exists_and_its_terms_do_not(key):
    *parent_names, name = key.split(".")
    if key.startswith("data.") and not key.startswith("data.synthetic."):
        node, _ = Command([]).compose().validate()
        for parent_name in parent_names:
            node = getattr(node, parent_name)
        valid_names = vars(node)
    else:
        valid_names = compose_raw_config([OPTIONS_BY_KEY[key]] if key in OPTIONS_BY_KEY else [])
        for parent_name in parent_names:
            valid_names = valid_names[parent_name]
    assert name in valid_names
    assert not set(TERMS_BY_NAME[key]) & set(valid_names)


def test_glossary_terms_are_unambiguous():
    for name, terms in TERMS_BY_NAME.items():
        assert {translate_term(split_name(name)[0] + term) for term in terms} == {name}


def test_glossary_covers_every_config_group():
    groups = {path.parent.name for path in (ROOT / "conf").glob("*/*.yaml")}
    assert groups | {"action"} == {name.partition("=")[0] for name in TERMS_BY_NAME if "=" in name}


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("model=ewma", "fading_mean"),
        ("model=EWMA", "fading_mean"),
        ("model=svm,gp", "stack"),
        ("model=rf", "random_forest"),
        ("model=locf", "last_answer"),
        ("split=lopo", "loso"),
        ("split=leave-one-participant-out", "loso"),
        ("personalization=group_dro", "worst_case"),
        ("experiment=best_without/gp", "best_without/filter"),
        ("split.fraction=0.5", "split.share"),
        ("preprocessing.min_responses=5", "preprocessing.min_reports"),
        ("features.responses=true", "features.answers"),
        ("+evaluation.ci=0.9", "evaluation.confidence"),
        ("data.columns.subject=id", "data.columns.participant"),
        ("random_state=1", "seed"),
    ],
)
def test_standard_term_raises_error_that_suggests_config_name(override, expected):
    assert f"Did you mean '{expected}'?" in get_error_message(override)


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("split.share=0.5", "is one of split=partial_group_kfold, split=partial_loso."),
        ("model=my_model", "A custom option needs --config-dir DIR."),
        ("model._target_=my_models.MyModel", "pass its directory as --config-dir DIR."),
        ("action=train", "Did you mean 'fit'?"),
    ],
)
def test_newcomer_error_states_the_remedy(override, expected):
    assert expected in get_error_message(override)


def test_standard_term_for_synthetic_parameter_suggests_config_key(stresspipe):
    assert "Did you mean 'data.synthetic.people'?" in stresspipe("data.synthetic.participants=5", fails=True).err


@pytest.mark.parametrize(
    ("key", "old_path"),
    [("model", "models.trivial.FadingMean"), ("data.reader", "formats.beiwe.BeiweSurveys")],
)
def test_moved_target_raises_error_with_current_path(key, old_path):
    message = get_error_message(f"{key}._target_=stresspipe.{old_path}")
    assert f"use 'stresspipe.{CLASS_PATHS[old_path]}'" in message
