from langchain_sala.cli import main

main()
