from o2utui.cli import main

main()
