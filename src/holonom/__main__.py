from holonom.cli import main

main()
