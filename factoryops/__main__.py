from factoryops.cli import main

main()
