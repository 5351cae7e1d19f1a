from hmx_material.cli import main

main()
