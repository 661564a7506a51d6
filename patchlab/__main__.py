from patchlab.cli.main import main

main()
