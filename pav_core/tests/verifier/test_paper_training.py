from dataclasses import replace

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from verifier_samples import DEVICES, bags, constant_model

from pav_core import PavError
from pav_core.bench.synthetic import synthetic_episodes
from pav_core.cli.main import main
from pav_core.verifier.card import CARD_FILE, WEIGHTS_FILE, read_card
from pav_core.verifier.interface import TrainingRun
from pav_core.verifier.paper import run_state, training
from pav_core.verifier.paper.recipe import PaperModel
from pav_core.verifier.paper.rollout_set import RolloutSet
from pav_core.verifier.paper.run_state import RESUME_FILE
from pav_core.verifier.paper.settings import PaperSettings
from pav_core.verifier.paper.split import split_episodes

RECORDS = list(synthetic_episodes(12, chunk_length=15, steps=32))


def trained(folder, records=RECORDS, on_epoch=None, device="cpu", **settings):
    folder.mkdir(exist_ok=True)
    run = TrainingRun(folder=folder, device=device)
    network, card = training.train(
        RolloutSet(records), PaperSettings(**{"epochs": 1} | settings), run, on_epoch
    )
    model = PaperModel(card, network.weights())
    model.save(folder)
    return model


def weights(folder):
    return (folder / WEIGHTS_FILE).read_bytes()


def interrupt(epoch, losses):
    raise KeyboardInterrupt


@pytest.mark.parametrize("device", DEVICES)
def test_the_seed_alone_fixes_the_result_even_across_an_interruption(device, tmp_path):
    options = {"device": device, "epochs": 2, "keep": "last"}
    trained(tmp_path / "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path / "resumed", RECORDS[::-1], on_epoch=interrupt, **options)
    epochs = []
    trained(tmp_path / "resumed", on_epoch=lambda epoch, _: epochs.append(epoch), **options)
    trained(tmp_path / "other", seed=8, **options)
    assert epochs == [2]
    assert weights(tmp_path / "whole") == weights(tmp_path / "resumed") != weights(tmp_path / "other")
    assert {path.name for path in (tmp_path / "resumed").iterdir()} == {CARD_FILE, WEIGHTS_FILE}


@pytest.mark.parametrize(
    ("settings", "episodes", "epochs"),
    [({}, 48, 100), ({"epochs": None}, 48, 70), ({"updates": 10, "epochs": None}, 48, 2)],
)
def test_updates_count_only_without_epochs(settings, episodes, epochs):
    assert training.count_epochs(PaperSettings(**settings), episodes) == epochs


def test_a_run_on_other_labels_is_not_resumed(tmp_path, caplog):
    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path, [replace(record, outcome="failure") for record in RECORDS], on_epoch=interrupt)
    epochs = []
    trained(tmp_path, on_epoch=lambda epoch, _: epochs.append(epoch))
    assert epochs == [1]
    assert "starts afresh" in caplog.text


def test_a_resume_file_with_a_zeroed_stretch_is_not_believed(tmp_path, caplog):
    trained(tmp_path / "whole", epochs=2, keep="last")
    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path, epochs=2, keep="last", on_epoch=interrupt)
    with (tmp_path / RESUME_FILE).open("r+b") as file:
        file.seek(2**20)
        file.write(bytes(2**16))
    trained(tmp_path, epochs=2, keep="last")
    assert "is damaged" in caplog.text
    assert weights(tmp_path) == weights(tmp_path / "whole")


def test_the_resume_file_is_written_by_the_clock_and_on_an_interruption(tmp_path, monkeypatch):
    epochs, written = [], []
    write = run_state.replace_file
    monkeypatch.setattr(run_state, "monotonic", lambda: 0.4 * run_state.SAVE_SECONDS * len(epochs))
    monkeypatch.setattr(run_state, "replace_file", lambda *file: (written.append(len(epochs)), write(*file)))

    def stop_after_six(epoch, losses):
        epochs.append(epoch)
        if epoch == 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path, RECORDS[:2], epochs=7, on_epoch=stop_after_six)
    trained(tmp_path, RECORDS[:2], epochs=7, on_epoch=stop_after_six)
    assert written == [0, 3, 6]
    assert epochs == [1, 2, 3, 4, 5, 6, 7]


def test_a_task_embedding_tells_apart_tasks_that_look_the_same(tmp_path):
    records = [
        replace(record, info=replace(record.info, task=task), outcome=outcome)
        for record in RECORDS[:4]
        for task, outcome in [("win", "success"), ("lose", "failure")]
    ]
    settings = {"epochs": 25, "keep": "last", "learning_rate": 0.003, "alignment_weight": 0}
    verifier = trained(tmp_path, records, task_embedding=True, validation_share=0, test_share=0, **settings)
    score, context, chunk = (
        verifier.scorer(),
        RECORDS[0].boundaries[0].context,
        RECORDS[0].decisions[0].actions,
    )
    assert score(context, chunk, task="win").prod() > score(context, chunk, task="lose").prod() + 0.2
    with pytest.raises(PavError, match=r"no embedding for task 'wins' \(nearest: 'win'\)"):
        score(context, chunk, task="wins")


def test_the_epoch_with_the_lowest_validation_loss_is_kept(tmp_path, monkeypatch):
    trained(tmp_path / "second", epochs=2, keep="last")
    curve = iter([3.0, 1.0, 2.0])
    monkeypatch.setattr(
        training, "validation_losses", lambda _, batch, __: torch.full(batch.success.shape, next(curve))
    )
    card = trained(tmp_path / "best", epochs=3).card
    assert (card.epoch, card.validation_loss) == (2, 1)
    assert weights(tmp_path / "best") == weights(tmp_path / "second")


def test_statistics_and_card_leave_out_held_out_episodes(tmp_path):
    verifier = trained(tmp_path)
    split = split_episodes([record.info for record in RECORDS], 0.14, 0.16, seed=7)
    contexts = [
        boundary.context for index in split.training for boundary in RECORDS[index].boundaries.values()
    ]
    assert verifier.network().predictor.context_scale.mean.numpy() == pytest.approx(
        np.mean(contexts, 0), abs=1e-6
    )
    listed = {state for states in verifier.card.trained_on.values() for state in states}
    assert listed == {str(index) for index in range(12) if index not in split.test}
    assert len(listed) == 10


def test_a_loss_with_weight_zero_teaches_nothing(tmp_path):
    heads = [
        trained(tmp_path, epochs=epochs, keep="last", weight_decay=0, completion_weight=weight)
        .network()
        .completion_head
        for epochs, weight in [(1, 0), (2, 0), (1, 0.25)]
    ]
    assert [torch.equal(heads[0][1].weight, head[1].weight) for head in heads[1:]] == [True, False]


def test_direct_scoring_has_no_prediction_losses(tmp_path):
    seen = {}
    verifier = trained(tmp_path, direct=True, on_epoch=lambda _, losses: seen.update(losses))
    assert seen.keys() == {"trajectory", "localization", "completion", "validation"}
    assert verifier.architecture.direct


def test_actions_that_are_no_joint_targets_are_never_offsets(tmp_path, caplog):
    native = [replace(record, info=replace(record.info, action_space="native")) for record in RECORDS]
    assert trained(tmp_path, action_offsets=True).architecture.offsets
    assert not trained(tmp_path, native, action_offsets=True).architecture.offsets
    assert "switched off" in caplog.text


@pytest.mark.parametrize(
    ("outcome", "message"), [("success", "only successes"), ("failure", "only failures")]
)
def test_one_outcome_trains_with_a_warning(outcome, message, tmp_path, caplog):
    assert trained(tmp_path, [replace(RECORDS[0], outcome=outcome)]).card.epoch == 1
    assert message in caplog.text


def test_divergence_is_a_fault_and_saves_no_verifier(tmp_path):
    with pytest.raises(PavError, match="diverged"):
        trained(tmp_path, swap_weight=1e300)
    assert not (tmp_path / CARD_FILE).exists()


def test_a_batch_that_would_not_fit_in_memory_is_refused_with_the_size_that_does(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "MAX_BATCH_BYTES", 3 * RolloutSet(RECORDS).episode_bytes)
    with pytest.raises(PavError, match="batch_episodes: 3"):
        trained(tmp_path)
    assert trained(tmp_path, batch_episodes=3).card.epoch == 1


def test_fit_needs_no_folder_and_its_predictor_comes_to_use_the_actions():
    settings = PaperSettings(epochs=20, keep="last", learning_rate=0.003)
    findings = PaperModel.fit(iter(RECORDS), settings, TrainingRun()).findings(RECORDS)
    assert list(findings.cosines) == ["executed", "swapped", "reversed", "zero"]
    assert findings.cosines["executed"] > findings.cosines["swapped"] + 0.1
    assert not findings.warnings
    assert "little use of actions" in constant_model(0.95).findings(RECORDS).warnings[0]


def test_command_takes_bags_config_and_options_and_draws_curves(tmp_path, capsys):
    config = tmp_path / "config.yaml"
    config.write_bytes(b"\xef\xbb\xbfRecipe: Paper\r\nEpochs: 50\r\nlearning-rate: 1e-3\r\nbeta: 0.91\r\n")
    options = [
        "--config",
        str(config),
        "--epochs",
        "2",
        "--seed",
        "3",
        "--tensorboard",
        str(tmp_path / "curves"),
    ]
    assert main(["train", bags(tmp_path / "bags", RECORDS), "--out", str(tmp_path / "new/v"), *options]) == 0
    log = capsys.readouterr().err
    assert "2/2" in log
    assert "\r" not in log
    card = read_card(tmp_path / "new/v")
    assert (card.operating_point, card.policy_fingerprint) == (0.91, "toy-world")
    trained(tmp_path / "python", epochs=2, seed=3, learning_rate=1e-3)
    assert weights(tmp_path / "new/v") == weights(tmp_path / "python")
    curve = EventAccumulator(str(tmp_path / "curves")).Reload().Scalars("loss/validation")
    assert [point.step for point in curve] == [1, 2]
    assert min(point.value for point in curve) == pytest.approx(card.validation_loss)


NOT_ENCODED = replace(
    RECORDS[0], boundaries={step: replace(seen, context=None) for step, seen in RECORDS[0].boundaries.items()}
)


@pytest.mark.parametrize(
    ("records", "options", "config", "message"),
    [
        ([], [], "", "label"),
        ([replace(RECORDS[0], outcome="unlabelled")], [], "", "label"),
        ([NOT_ENCODED], [], "recipe: paper", "pav encode"),
        (RECORDS[:1], ["--device", "cuda:99"], "recipe: paper", "cuda:99 is absent"),
        (RECORDS[:1], ["--device", "tpu"], "recipe: paper", "Unknown device"),
        (RECORDS[:1], ["--recipe", "paper"], "epoch: 3", "nearest: 'epochs'"),
        (RECORDS[:1], ["--recipe", "paper"], "learning_rate: -1", "learning_rate"),
        (RECORDS[:1], [], "recipe: soup", "Choose from anchored, paper"),
        (RECORDS[:1], [], "recipe: value", "no recipe 'value' to train"),
    ],
)
def test_command_refuses_in_one_line(records, options, config, message, tmp_path, capsys):
    (tmp_path / "config.yaml").write_text(config)
    words = [
        bags(tmp_path / "bags", records),
        "--out",
        str(tmp_path / "v"),
        "--config",
        str(tmp_path / "config.yaml"),
    ]
    assert main(["train", *words, *options]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "v").exists()
