"""The usual names of tests, and of what sets up their runners, in the syntax of .gitignore."""

TESTS = """
    test/ tests/ __tests__/ spec/ e2e/ testdata/ __snapshots__/ __mocks__/ *.snap
    test_*.py *_test.* *_spec.* *.test.* *.spec.* *-test.* test-*.js test.* tests.* *Test.php
    t/ Tests/ *.Tests/ testsuite/ unittests/ *_tests/ *-tests/ cypress/ testutil* *.t *.bats *.phpt *.feature
    test[-_]*.c test[-_]*.cc test[-_]*.cpp test[-_]*.sh
"""
RUNNER_FILES = """
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini noxfile.py .coveragerc
    pytest.py pytest/ _pytest/ pluggy.py pluggy/ sitecustomize* usercustomize* *.pth *.dist-info/ *.egg-info/ *.pyc
    jest.config.* jest.setup.* setupTests.* vitest.config.* vitest.workspace.* vitest.setup.* vite.config.*
    .mocharc* .babelrc* babel.config.* .npmrc .yarnrc* bunfig.toml node_modules/ node.config.json
    phpunit.xml* phpunit.dist.xml **/vendor/bin/ **/vendor/phpunit/ **/vendor/composer/ **/vendor/autoload.php
    .cargo/ rust-toolchain* .mvn/ mvnw gradlew *.gradle *.gradle.kts gradle.properties junit-platform.properties .rspec
"""
