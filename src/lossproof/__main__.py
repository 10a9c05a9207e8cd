from lossproof.cli.app import main

main()
