SHELL := bash
IN_WORKSPACE := . ros2_ws/activate &&
# Set-up compiles only the usual modules, and Python's cache must take the rest.
unexport PYTHONDONTWRITEBYTECODE
# Debian packages that only the tests need.
TEST_PACKAGES := chromium

.PHONY: help setup demo pusht test test-framework lint check-install reference lock clean

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## /make \1\t/p' Makefile | expand -t 22

setup: ## install everything into .venv and build the ROS workspace
	@ros2_ws/setup.sh

demo: setup ## watch a simulated Panda stack a cube over ROS 2
	@$(IN_WORKSPACE) python -m pav_ros.demo

pusht: setup ## learn a horizon on PushT, judge it on new scenes and write the reports
	@$(IN_WORKSPACE) examples/pusht/main_job.sh

lint: setup ## ruff, the layers and mypy
	$(IN_WORKSPACE) ruff check && ruff format --check && lint-imports --no-cache && mypy

test: lint ## lint, then all the tests
	@ros2_ws/system_packages.sh $(TEST_PACKAGES)
	$(IN_WORKSPACE) pytest --numprocesses 2 --dist loadfile

test-framework: ## FRAMEWORK=lerobot|openpi|libero PYTHON=its environment's interpreter
	HF_HUB_OFFLINE=1 PYTHONPATH=pav_core $(or $(PYTHON),python) -m pytest --confcutdir pav_core/tests/frameworks \
		pav_core/tests/frameworks/test_$(FRAMEWORK)*.py

check-install: ## install pav_core from a wheel and from git, without ROS, and run it
	@pav_core/tests/check_install.sh

reference: setup ## write docs/reference anew from the code
	$(IN_WORKSPACE) python -m pav_ros.reference docs/reference

lock: ## refresh ros2_ws/locks; needs uv
	@ros2_ws/locks/refresh.sh

clean: ## remove what `make setup` made; recordings stay
	rm -rf .venv ros2_ws/{activate,build,install,log}
