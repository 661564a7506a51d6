<?php
// PHP runs this before every script. If that is PHPUnit, it gets the flag that makes it write its results.
if (preg_match('~(^|/)phpunit(\.phar)?$~', $_SERVER['argv'][0] ?? '') && !getenv('PATCHLAB_RUNNER')) {
    putenv('PATCHLAB_RUNNER=phpunit');
    array_splice($_SERVER['argv'], 1, 0, ['--log-junit', getenv('PATCHLAB_RESULTS') . '/' . hrtime(true) . '.xml']);
}
