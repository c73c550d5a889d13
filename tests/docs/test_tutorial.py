from tests.docs.tutorial import run_tutorial


def test_tutorial_commands_print_the_documented_output(tmp_path, kafka, redis_url):
    run_tutorial(tmp_path, kafka, redis_url)
