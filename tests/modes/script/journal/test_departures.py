"""What cannot be repeated is named, and the script still ends where it should."""

import json

import pytest
from support.command_line import saved_steps

pytestmark = pytest.mark.slow


def lowered_for(script, words):
    return any(words in guarantee for guarantee in script.guarantees())


@pytest.mark.parametrize("loop", ["range(done, 3)", "range(3 - done)"])
def test_a_script_that_notes_its_own_epoch_is_not_cheated_of_training(project, loop):
    script = project(f"""
        model = estimator(save_checkpoints_steps=100)
        done = len(glob.glob("done-*"))
        for epoch in {loop}:
            model.train(train_input, steps=4)
            open(f"done-{{len(glob.glob('done-*'))}}", "w").close()
    """)
    script.kill_at("step 10")
    script.launch()
    assert saved_steps(script.run)[-1] == 12
    assert lowered_for(script, "the script's call 1 is train(train_input, steps=4) at line 9")


def test_steps_that_the_script_works_out_from_the_files_count_from_the_present(project):
    script = project("""
        done = max([int(path[15:-6]) for path in glob.glob("run/*.index")], default=0)
        estimator().train(train_input, steps=14 - done)
    """)
    script.kill_at("step 9")
    script.launch()
    assert saved_steps(script.run)[-1] == 14
    assert lowered_for(script, "is train(train_input, steps=6), and was train(train_input, steps=14)")


def test_a_constant_that_no_flag_shows_has_changed(project):
    script = project("estimator().train(train_input, max_steps=8)")
    script.kill_at("step 6")
    script.launch(RATE="0.05")
    assert lowered_for(script, "graph or its constants differ")


def test_a_checkpoint_without_its_resume_point_still_ends_at_the_calls_last_step(project):
    script = project("estimator().train(train_input, steps=10)")
    script.kill_at("step 6")
    (script.run / "journal" / "point-4").write_bytes(b"half")
    script.launch()
    assert saved_steps(script.run)[-1] == 10
    assert "weights only" in script.guarantees()


def test_the_same_command_that_now_only_evaluates_gets_the_present_result(project):
    script = project("""
        model = estimator()
        report(model.evaluate(eval_input))
        if not os.environ.get("ONLY_EVALUATE"):
            model.train(train_input, max_steps=8)
    """)
    script.kill_at("step 6")
    script.launch(ONLY_EVALUATE="1")
    assert json.loads((script.folder / "report.json").read_text())["global_step"] == 4
    assert "Resuming from step 4: exact" in script.launch()
    assert json.loads((script.folder / "report.json").read_text())["global_step"] == 0


def test_mended_code_gives_its_own_result_without_training_again(project):
    script = project("""
        model = estimator()
        model.train(train_input, steps=4)
        result = model.evaluate(lambda: eval_input().take(1))
        report(resul)
    """)
    script.launch(status=1)
    path = script.folder / "train.py"
    path.write_text(path.read_text().replace("resul)", "result)").replace("take(1)", "take(2)"))
    script.launch()
    first, second = (json.loads(line) for line in script.outcome()["metrics"].splitlines()[-2:])
    assert first["loss"] != second["loss"] == script.outcome()["report"]["loss"]
    assert saved_steps(script.run)[-1] == 4


def test_early_stopping_and_exporting_by_the_clock_are_named(project):
    said = project("""
        model = estimator()
        stopping = tf.estimator.experimental.stop_if_no_decrease_hook(model, "loss", 100)
        best = tf.estimator.BestExporter(serving_input_receiver_fn=serving_input)
        tf.estimator.train_and_evaluate(
            model, tf.estimator.TrainSpec(train_input, 2, [stopping]), tf.estimator.EvalSpec(eval_input, exporters=best)
        )
    """).launch()
    assert "A resume will not be exact, because early stopping goes by the clock" in said
    assert "the clock decides which checkpoints BestExporter sees" in said


def test_a_user_who_edits_the_state_file_goes_back_to_that_checkpoint(project):
    script = project("estimator().train(train_input, max_steps=10)")
    script.kill_at("step 9")
    (script.run / "checkpoint").write_text('model_checkpoint_path: "model.ckpt-4"\n')
    assert "Resuming from step 4: exact" in script.launch()
