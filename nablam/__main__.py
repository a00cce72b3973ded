from nablam.cli import main

main()
